package control

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/control/api"
)

// linger is how long the server outlives the job for an open page. It is two of the page's polls.
const linger = 2 * time.Second

// A pageWatcher notices whether a page is open, by its requests for metrics.
type pageWatcher struct {
	http.Handler
	// polled is the time of the last such request, in Unix nanoseconds.
	polled atomic.Int64
}

func (a *pageWatcher) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == api.MetricsPath {
		a.polled.Store(time.Now().UnixNano())
	}
	a.Handler.ServeHTTP(w, r)
}

// await returns when the job has ended and an open page has had time to learn how, or when
// there is no server any more.
func (a *pageWatcher) await(ended, closed <-chan struct{}) {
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
