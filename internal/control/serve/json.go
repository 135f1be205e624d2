package serve

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/weir/weir/internal/codec/jsonform"
	"github.com/weir/weir/internal/control/api"
)

// maxBody bounds a request.
const maxBody = 4 << 10

// Post returns a handler that decodes the request's JSON body, which may be empty, and calls handle.
func Post[Body any](handle func(http.ResponseWriter, *http.Request, Body)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		text, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
		var body Body
		if err == nil && len(text) > 0 {
			body, err = jsonform.Decode[Body](text)
		}
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			Refuse(w, http.StatusRequestEntityTooLarge, "a request may have 4 KiB")
		} else if err != nil {
			Refuse(w, http.StatusBadRequest, err.Error())
		} else {
			handle(w, r, body)
		}
	}
}

// Refuse answers with an error.
func Refuse(w http.ResponseWriter, code int, why string) { Reply(w, code, api.Outcome{Error: why}) }

// Reply answers with JSON.
func Reply[T any](w http.ResponseWriter, code int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // This fails only if the caller has gone.
}
