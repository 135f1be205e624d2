package control

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/control/api"
)

// linger is two of the page's polls.
const linger = 2 * time.Second

// An audience notices whether a page is open, by its requests for metrics.
type audience struct {
	http.Handler
	polled atomic.Int64 // in Unix nanoseconds
}

func (a *audience) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == api.MetricsPath {
		a.polled.Store(time.Now().UnixNano())
	}
	a.Handler.ServeHTTP(w, r)
}

// await returns when the job has ended and an open page has had time to learn how, or when
// there is no server any more.
func (a *audience) await(ended, closed <-chan struct{}) {
	select {
	case <-ended:
	case <-closed:
		return
	}
	if time.Since(time.Unix(0, a.polled.Load())) < linger {
		select {
		case <-time.After(linger):
		case <-closed:
		}
	}
}
