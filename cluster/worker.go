package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"sync"

	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/cluster/remote"
	"github.com/weir/weir/internal/cluster/role"
	"github.com/weir/weir/internal/control/api"
	"github.com/weir/weir/internal/control/serve"
)

// maxSlots is far more than one machine has cores for.
const maxSlots = 4096

type worker struct {
	cfg    remote.WorkerConfig
	probes string
}

func (w *worker) Declare(f *pflag.FlagSet) {
	f.StringSliceVar(&w.cfg.Leaders, "coordinator", []string{"127.0.0.1:6120"}, "the `ADDR` of the leader or a standby, or a name for several; may be repeated")
	f.IntVar(&w.cfg.Slots, "slots", runtime.GOMAXPROCS(0), "run `N` subtasks of each operator; the default is the number of cores")
	f.StringVar(&w.cfg.Bind, "bind", "127.0.0.1:0", "the `ADDR` at which other workers connect; port 0 picks one")
	f.StringVar(&w.cfg.Advertise, "advertise", "", "the `ADDR` that they dial, if it is not --bind")
	f.StringVar(&w.probes, "probes", "", "answer "+api.HealthPath+" and "+api.ReadyPath+" over HTTP at `ADDR`")
	declare(f, &w.cfg.Config)
}

func (w *worker) Check(p role.Process) error {
	cfg := &w.cfg
	if cfg.Slots < 1 || cfg.Slots > maxSlots {
		return fmt.Errorf("--slots must be from 1 to %d", maxSlots)
	} else if len(cfg.Leaders) == 0 {
		return errors.New("--coordinator is empty")
	}
	errs := []error{check(cfg.Config, p)}
	for _, address := range cfg.Leaders {
		errs = append(errs, named("--coordinator", cfg.Security.Admit(address)))
	}
	if cfg.Advertise == "" {
		if host, _, err := net.SplitHostPort(cfg.Bind); err == nil && unspecified(host) {
			errs = append(errs, fmt.Errorf("--bind %s names no host, so other workers need --advertise", cfg.Bind))
		}
	} else if err := cfg.Security.Admit(cfg.Advertise); err != nil {
		errs = append(errs, named("--advertise", err))
	} else if host, port, _ := net.SplitHostPort(cfg.Advertise); unspecified(host) || port == "" || port == "0" {
		errs = append(errs, fmt.Errorf("--advertise %s is no address that another worker could dial", cfg.Advertise))
	} else {
		cfg.Advertise = net.JoinHostPort(host, port) // A manifest puts brackets around any host.
	}
	return errors.Join(errs...)
}

func unspecified(host string) bool {
	addr, _ := netip.ParseAddr(host)
	return host == "" || addr.IsUnspecified()
}

func (w *worker) Run(ctx context.Context, p role.Process) (err error) {
	var probes net.Listener
	if w.probes != "" {
		probes, err = net.Listen("tcp", w.probes)
		if err != nil {
			return named("--probes", err)
		}
		defer probes.Close()
	}
	w.cfg.Flags = p.Flags
	agent, err := remote.NewAgent(p.Job, w.cfg)
	if err != nil {
		return err
	}
	if probes != nil {
		done := make(chan struct{})
		var serving sync.WaitGroup
		defer serving.Wait()
		defer close(done)
		serving.Go(func() {
			if err := serve.Until(done, probes, probesOf(agent), p.Logger); err != nil {
				p.Logger.Error("the probes have failed; the worker goes on without them", "error", err)
			}
		})
	}
	return agent.Run(ctx)
}

// probesOf reports a worker as alive while it runs, and as ready while it has a leader.
func probesOf(agent *remote.Agent) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+api.HealthPath, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "alive\n") })
	mux.HandleFunc("GET "+api.ReadyPath, func(w http.ResponseWriter, _ *http.Request) {
		if !agent.Joined() {
			http.Error(w, "no leader", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "joined\n") // This fails only if the caller has gone.
	})
	return mux
}
