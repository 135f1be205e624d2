package control_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir"
	"github.com/weir/weir/control"
)

// waitingJob returns a job that runs until it is stopped.
func waitingJob() *weir.Job {
	job := weir.NewJob("orders", weir.Config{})
	weir.To(weir.NewInbox[string](job, "in").Stream(), "out", weir.EachFunc(func(context.Context, string) error { return nil }))
	return job
}

func ExampleHandler() {
	ctx, job, mux, token := context.Background(), waitingJob(), http.NewServeMux(), "secret"
	h, err := job.Start(ctx)
	if err != nil {
		log.Fatal(err)
	}
	mux.Handle("/job/", http.StripPrefix("/job", control.Handler(h, token)))

	request, answer := httptest.NewRequest(http.MethodPost, "/job/v1/cancel", nil), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+token)
	mux.ServeHTTP(answer, request)
	var status struct{ Job, State string }
	if err := json.NewDecoder(answer.Body).Decode(&status); err != nil {
		log.Fatal(err)
	}
	fmt.Println(status.Job, status.State)
	// Output: orders stopped
}

func ExampleCollector() {
	handle, err := waitingJob().Start(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(control.Collector(handle))

	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == "weir_restarts_total" {
			fmt.Println(family.GetMetric()[0].GetCounter().GetValue(), "restarts")
		}
	}
	if err := handle.Stop(); err != nil {
		log.Fatal(err)
	}
	// Output: 0 restarts
}
