package webhook_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/weir/weir"
	"github.com/weir/weir/connector/webhook"
	"github.com/weir/weir/weirtest"
)

// This job posts three alerts, at most two in a request.
func Example() {
	type Alert struct {
		Host string `json:"host"`
	}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Printf("%s %s\n", r.Method, body)
	}))
	defer server.Close()

	job := weir.NewJob("alerts", weir.Config{})
	alerts := weir.From(job, "in", weirtest.Records([]Alert{{"a"}, {"b"}, {"c"}}))
	weir.To(alerts, "pager", webhook.JSON[Alert](server.URL).BatchSize(2))
	if err := job.Run(context.Background()); err != nil {
		log.Print(err)
	}
	// Output:
	// POST [{"host":"a"},{"host":"b"}]
	// POST [{"host":"c"}]
}

// This job keeps the batches that the endpoint finds invalid in a folder, and goes on.
func ExampleSink_Divert() {
	type Alert struct{ Host string }
	url, token := os.Getenv("PAGER_URL"), os.Getenv("PAGER_TOKEN")
	job := weir.NewJob("alerts", weir.Config{CheckpointDir: "state"})
	alerts := weir.From(job, "in", weirtest.Records([]Alert{{"a"}}))

	sink := webhook.JSON[Alert](url).Header("Authorization", "Bearer "+token)
	weir.To(alerts, "pager", sink)

	sink.Divert(func(_ context.Context, r webhook.Refusal) error {
		return os.WriteFile(filepath.Join("refused", r.Key+".json"), r.Body, 0o600)
	}, http.StatusBadRequest, http.StatusUnprocessableEntity)

	if err := job.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
