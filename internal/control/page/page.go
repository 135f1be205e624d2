// Package page holds the web page of a job and of a savepoint. Its files have no data in
// them: their scripts fetch that from the API beside them, by relative URLs.
package page

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"
)

var (
	//go:embed assets
	assets embed.FS
	//go:embed shell.html
	shell string
	//go:embed job.html
	jobBody string
	//go:embed savepoint.html
	savepointBody string
)

// Job serves the page of a job, and leaves all other requests to its API.
func Job(api http.Handler) http.Handler { return handler(jobBody, api) }

// Savepoint serves the page of a savepoint, and leaves all other requests to its API.
func Savepoint(api http.Handler) http.Handler { return handler(savepointBody, api) }

// types are spelt out because the system's may be wrong, and a module must have its own.
var types = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
	".txt":  "text/plain; charset=utf-8",
	"":      "text/plain; charset=utf-8",
}

func handler(body string, api http.Handler) http.Handler {
	index := []byte(strings.Replace(shell, "<!-- body -->", body, 1))
	policy := securityPolicy()
	send := func(w http.ResponseWriter, r *http.Request, name string, content []byte) {
		h := w.Header()
		h.Set("Content-Type", types[path.Ext(name)])
		h.Set("Content-Security-Policy", policy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("X-Frame-Options", "DENY")
		h.Set("Referrer-Policy", "same-origin")
		// The next binary on this address may have other files under the same names.
		h.Set("Cache-Control", "no-cache")
		h.Set("ETag", `"`+digest(content)+`"`)
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { send(w, r, "index.html", index) })
	mux.HandleFunc("GET /assets/{name...}", func(w http.ResponseWriter, r *http.Request) {
		name := "assets/" + r.PathValue("name")
		if content, err := assets.ReadFile(name); err == nil {
			send(w, r, name, content)
		} else {
			http.NotFound(w, r)
		}
	})
	mux.Handle("/", api)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "" {
			mux.ServeHTTP(w, r)
			return
		}
		// The prefix came without its slash. http.Redirect would make the answer absolute,
		// and so lose what a proxy has stripped.
		location := "/"
		if asked, err := url.ParseRequestURI(r.RequestURI); err == nil {
			location = "./" + path.Base(asked.EscapedPath()) + "/"
		}
		w.Header().Set("Location", location)
		w.WriteHeader(http.StatusTemporaryRedirect)
	})
}

// securityPolicy allows the page's own files and the shell's one inline script. With no
// trusted types, the browser refuses to turn any string into markup.
func securityPolicy() string {
	_, script, _ := strings.Cut(shell, "<script>")
	script, _, _ = strings.Cut(script, "</script>")
	return "default-src 'none'; script-src 'self' 'sha256-" + digest([]byte(script)) + "'; style-src 'self'; img-src 'self'; " +
		"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
		"require-trusted-types-for 'script'; trusted-types 'none'"
}

func digest(content []byte) string {
	sum := sha256.Sum256(content)
	return base64.StdEncoding.EncodeToString(sum[:])
}
