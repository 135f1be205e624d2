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
	//go:embed lookup.html
	lookupCard string
)

// Job serves the page of a job, and leaves all other requests to its API.
func Job(api http.Handler) http.Handler { return handler(withLookup(jobBody, "State"), api) }

// Savepoint serves the page of a savepoint, and leaves all other requests to its API.
func Savepoint(api http.Handler) http.Handler {
	return handler(withLookup(savepointBody, "Operator"), api)
}

// withLookup puts the card for looking up a key into a page. target labels the list of what
// the key can be looked up in.
func withLookup(body, target string) string {
	card := strings.Replace(lookupCard, "<!-- target -->", target, 1)
	return strings.Replace(body, "<!-- lookup -->", card, 1)
}

// types are spelt out because the system's table may be wrong, and a browser refuses a
// JavaScript module that has the wrong type.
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
		// The request is for the prefix that the page is mounted at, without the final slash.
		// http.Redirect would make the answer absolute,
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
