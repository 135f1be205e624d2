//go:build unix

package docs

import (
	"path/filepath"
	"strings"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/weir/weir/internal/testing/testserver"
)

// startServers starts those that the opening of a page names, and tells the shell where they are.
func startServers(sh *shell, opening string) {
	if strings.Contains(opening, "KAFKA_BROKERS") {
		useKafka(sh)
	}
	if strings.Contains(opening, "SCHEMA_REGISTRY_URL") {
		useRegistry(sh)
	}
	if strings.Contains(opening, "DATABASE_URL") {
		server := usePostgres(sh)
		if strings.Contains(opening, "postgres/cdc") {
			server.Configure(sh.t, map[string]string{"postgresql.auto.conf": "wal_level = logical\n"})
		}
	}
	if strings.Contains(opening, "s3://bucket") {
		useS3(sh)
	}
}

func useKafka(sh *shell) {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.AllowAutoTopicCreation(), kfake.SeedTopics(2, "orders", "alerts"))
	must(sh.t, err)
	sh.t.Cleanup(broker.Close)
	sh.do("export KAFKA_BROKERS=" + broker.ListenAddrs()[0])
}

func useRegistry(sh *shell) {
	registry := srfake.New()
	sh.t.Cleanup(registry.Close)
	sh.do("export SCHEMA_REGISTRY_URL=" + registry.URL())
}

func usePostgres(sh *shell) *testserver.Postgres {
	server := testserver.StartPostgres(sh.t)
	sh.do("export DATABASE_URL='" + server.URL() + "' PATH=$PATH:" + filepath.Dir(server.Program("psql")))
	return server
}

func useS3(sh *shell) {
	server := testserver.StartMinIO(sh.t)
	sh.swaps = append(sh.swaps, "s3://bucket", server.Bucket(sh.t))
	sh.do("export " + strings.Join(server.Env(), " "))
}
