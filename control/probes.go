package control

import (
	"io"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
)

func metricsHandler(job *weir.Handle) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(Collector(job), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// probe answers with the job's state, and with 503 unless that is good. It needs no token,
// since a kubelet has none.
func probe(job *weir.Handle, good func(execution.State) bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		state := job.Status().State
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("Cache-Control", "no-store")
		if !good(state) {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, string(state)+"\n") // It fails only if the caller has gone.
	}
}

// alive counts a job that restarts as alive, since killing its process would only make the restart
// slower.
func alive(state execution.State) bool { return state != execution.Failed }
func ready(state execution.State) bool { return state == execution.Running }
