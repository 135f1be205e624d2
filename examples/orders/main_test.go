package main

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
)

func TestOrderOutlivesTheService(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		var shipped []sale
		var handler http.Handler
		start := func() *weir.Handle {
			var job *weir.Job
			job, handler = newService(dir, func(s sale) error { shipped = append(shipped, s); return nil })
			running, err := job.Start(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			return running
		}
		stop := func(running *weir.Handle) {
			if err := running.Stop(); err != nil {
				t.Fatal(err)
			}
		}
		post := func(path, body string, want int) {
			t.Helper()
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)))
			if w.Code != want {
				t.Fatalf("%s %s: got %d %s, want %d", path, body, w.Code, w.Body, want)
			}
		}

		running := start()
		post("/orders", `{"id":"old","item":"lamp"}`, http.StatusNoContent)
		stop(running)
		time.Sleep(patience + time.Second) // on the bubble's clock

		running = start()
		post("/orders", `{"id":"o1","item":"kettle"}`, http.StatusNoContent)
		post("/orders", `{"item":"kettle"}`, http.StatusBadRequest)
		post("/orders", `{"id":`, http.StatusBadRequest)
		stop(running)
		post("/payments", `{"order":"o1","cents":1}`, http.StatusServiceUnavailable)

		running = start()
		defer stop(running)
		post("/payments", `{"order":"old","cents":900}`, http.StatusNoContent)
		post("/payments", `{"order":"o1","cents":2500}`, http.StatusNoContent)
		if want := []sale{{order{"o1", "kettle"}, 2500}}; !slices.Equal(shipped, want) {
			t.Fatalf("shipped %v, want %v", shipped, want)
		}
	})
}
