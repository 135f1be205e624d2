package serve

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// Guard passes on the requests that carry the token or, if that is empty, those from this
// machine to a loopback name. It refuses all that a browser makes for another site.
func Guard(next http.Handler, token string) http.Handler {
	want := sha256.Sum256([]byte("Bearer " + token))
	crossOrigin := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The cross-origin check lets a GET pass. Another site must not read either, so every request
		// is checked as if it changed something.
		unsafe := *r
		unsafe.Method = http.MethodPost
		got := sha256.Sum256([]byte(r.Header.Get("Authorization")))
		switch {
		case crossOrigin.Check(&unsafe) != nil:
			Refuse(w, http.StatusForbidden, "requests from other sites are refused")
		case token != "" && subtle.ConstantTimeCompare(got[:], want[:]) != 1:
			w.Header().Set("WWW-Authenticate", "Bearer")
			Refuse(w, http.StatusUnauthorized, "the token is missing or wrong")
		// Checking the host defeats DNS rebinding: a page whose name has been pointed at this
		// machine still sends that name.
		case token == "" && (!IsLoopback(r.Host) || !IsLoopback(r.RemoteAddr)):
			Refuse(w, http.StatusForbidden, "without a token, only requests from this machine to a loopback address are answered")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// IsLoopback reports whether a host, with or without a port, is a loopback name or address.
func IsLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback() || strings.EqualFold(host, "localhost")
}
