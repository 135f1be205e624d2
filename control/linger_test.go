package control

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/control/api"
)

func TestServerOutlivesTheJobOnlyForAnOpenPage(t *testing.T) {
	ended := make(chan struct{})
	close(ended)
	for path, want := range map[string]time.Duration{api.StatusPath: 0, api.MetricsPath: linger} {
		synctest.Test(t, func(t *testing.T) {
			a, began := &pageWatcher{Handler: http.NotFoundHandler()}, time.Now()
			a.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil))
			a.await(ended, nil)
			if time.Since(began) != want {
				t.Errorf("after a request for %s it stays for %v", path, time.Since(began))
			}
		})
	}
}
