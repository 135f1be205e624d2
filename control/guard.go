package control

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

func guard(next http.Handler, token string) http.Handler {
	want := sha256.Sum256([]byte("Bearer " + token))
	crossOrigin := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// That check lets a GET pass, but another site has no business reading either.
		unsafe := *r
		unsafe.Method = http.MethodPost
		got := sha256.Sum256([]byte(r.Header.Get("Authorization")))
		switch {
		case crossOrigin.Check(&unsafe) != nil:
			refuse(w, http.StatusForbidden, "requests from other sites are refused")
		case token != "" && subtle.ConstantTimeCompare(got[:], want[:]) != 1:
			w.Header().Set("WWW-Authenticate", "Bearer")
			refuse(w, http.StatusUnauthorized, "the token is missing or wrong")
		// A page whose name has been pointed at this machine still sends that name.
		case token == "" && (!isLoopback(r.Host) || !isLoopback(r.RemoteAddr)):
			refuse(w, http.StatusForbidden, "without a token, only requests from this machine to a loopback address are answered")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// isLoopback takes a host, with or without a port.
func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback() || strings.EqualFold(host, "localhost")
}
