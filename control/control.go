// Package control serves a JSON API by which the weir command, or any program,
// watches a running job, reads its state, takes savepoints, rescales and cancels it.
// docs/control.md lists the routes. It also serves the web page that docs/page.md
// describes. A job has neither unless it is given this.
package control

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/execution"
	"github.com/weir/weir/internal/control/api"
	"github.com/weir/weir/internal/control/page"
	"github.com/weir/weir/internal/control/plan"
	"github.com/weir/weir/internal/control/serve"
)

// Handler returns the API of a job, with its page at the root. Mount it under a
// prefix with [http.StripPrefix].
//
// With a token, every request must carry it as "Authorization: Bearer". Without
// one, only requests from this machine, to a loopback name, are answered; so
// behind a proxy on the same machine, set one. Requests that a browser makes for
// another site are always refused. Only the two probes and the page's files, which
// hold no data, are open to all.
func Handler(job *weir.Handle, token string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+api.StatusPath, func(w http.ResponseWriter, _ *http.Request) { serve.Reply(w, http.StatusOK, statusOf(job)) })
	mux.HandleFunc("GET "+api.CheckpointsPath, func(w http.ResponseWriter, _ *http.Request) {
		serve.Reply(w, http.StatusOK, checkpointsOf(job.Status().Checkpoints))
	})
	mux.HandleFunc("GET "+api.CheckpointsPath+"/{id}", func(w http.ResponseWriter, r *http.Request) {
		if phases, ok := phasesOf(job.Status().Checkpoints, r.PathValue("id")); ok {
			serve.Reply(w, http.StatusOK, phases)
		} else {
			serve.Refuse(w, http.StatusNotFound, "the history has no such checkpoint")
		}
	})
	mux.HandleFunc("GET "+api.PlanPath+"/{layer}", func(w http.ResponseWriter, r *http.Request) {
		if layer := r.PathValue("layer"); slices.Contains(plan.Layers, layer) {
			serve.Reply(w, http.StatusOK, planOf(job, layer))
		} else {
			serve.Refuse(w, http.StatusNotFound, "the layers are "+strings.Join(plan.Layers, ", "))
		}
	})
	mux.HandleFunc("GET "+api.MetricsPath, func(w http.ResponseWriter, _ *http.Request) {
		serve.Reply(w, http.StatusOK, metricsOf(job.Metrics()))
	})
	mux.HandleFunc("GET "+api.StatesPath, func(w http.ResponseWriter, _ *http.Request) { serve.Reply(w, http.StatusOK, statesOf(job)) })
	mux.Handle("POST "+api.SavepointsPath, serve.Post(func(w http.ResponseWriter, r *http.Request, body api.SavepointRequest) {
		take := job.Savepoint
		if body.Drain {
			take = job.Drain
		} else if body.Stop {
			take = job.StopWithSavepoint
		}
		path, err := take(r.Context())
		if err != nil {
			serve.Reply(w, codeOf(err), api.Outcome{Path: path, Error: err.Error()})
			return
		}
		serve.Reply(w, http.StatusOK, api.Outcome{Path: path})
	}))
	status := func(w http.ResponseWriter, err error) {
		if err != nil {
			serve.Refuse(w, codeOf(err), err.Error())
			return
		}
		serve.Reply(w, http.StatusOK, statusOf(job))
	}
	mux.Handle("POST "+api.CancelPath, serve.Post(func(w http.ResponseWriter, _ *http.Request, _ struct{}) { status(w, job.Stop()) }))
	mux.Handle("POST "+api.RescalePath, serve.Post(func(w http.ResponseWriter, r *http.Request, body api.RescaleRequest) {
		if body.Parallelism < 1 {
			serve.Refuse(w, http.StatusBadRequest, `"parallelism" must be at least 1`)
			return
		}
		status(w, job.Rescale(r.Context(), body.Parallelism))
	}))
	mux.Handle("POST "+api.QueryPath, serve.Post(func(w http.ResponseWriter, r *http.Request, body api.QueryRequest) {
		a, err := job.QueryJSON(r.Context(), body.Operator, body.State, body.Key)
		if err != nil {
			serve.Refuse(w, codeOf(err), err.Error())
			return
		}
		serve.Reply(w, http.StatusOK, api.Answer{Found: a.Found, Value: a.Value, AheadOf: idText(a.Checkpoint)})
	}))
	mux.Handle("GET "+api.PrometheusPath, metricsHandler(job))

	open := http.NewServeMux()
	open.Handle("GET "+api.HealthPath, probe(job, alive))
	open.Handle("GET "+api.ReadyPath, probe(job, ready))
	open.Handle("/", serve.Guard(mux, token))
	return page.Job(open)
}

func codeOf(err error) int {
	if errors.Is(err, weir.ErrBadQuery) {
		return http.StatusBadRequest
	}
	if errors.Is(err, execution.ErrRefused) || errors.Is(err, execution.ErrEnded) {
		return http.StatusConflict
	}
	return http.StatusInternalServerError
}
