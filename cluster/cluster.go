// Package cluster runs a job on many machines. Importing it gives a binary that is built
// with package cli two more commands, and changes nothing else:
//
//	import _ "github.com/weir/weir/cluster"
//
// "coordinator" starts the leader, which schedules the job and commits its output. "worker"
// runs tasks, and any number may come and go: the job rescales to those present. All processes
// must share a checkpoint folder, such as s3://bucket/prefix, and run the same binary.
//
//	job coordinator --checkpoint-dir s3://bucket/job
//	job worker --checkpoint-dir s3://bucket/job --coordinator 127.0.0.1:6120
//
// docs/cluster.md has the flags, and deploy/kubernetes the manifests.
package cluster

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/cluster/remote"
	"github.com/weir/weir/internal/cluster/role"
	"github.com/weir/weir/internal/execution/launch"
)

func init() {
	role.New = func() (role.Leader, role.Worker) { return new(leader), new(worker) }
}

// minTimeout leaves room for a few heartbeats.
const minTimeout = 100 * time.Millisecond

// declare adds the flags that both roles have.
func declare(f *pflag.FlagSet, c *remote.Config) {
	s := &c.Security
	f.DurationVar(&c.Timeout, "heartbeat-timeout", 4*time.Second, "the silence after which a process counts as lost; the same in all")
	f.StringVar(&s.CertFile, "cluster-cert", "", "talk to the other processes over TLS, with the PEM certificate chain in `FILE`")
	f.StringVar(&s.KeyFile, "cluster-key", "", "the PEM `FILE` with that certificate's key")
	f.StringVar(&s.CAFile, "cluster-ca", "", "the PEM `FILE` with the authorities that sign their certificates")
	f.StringVar(&s.Name, "cluster-name", "", "the DNS `NAME` that their certificates are for, if not their addresses")
	f.StringVar(&s.Token, "cluster-token", "", "a `SECRET` that takes the place of client certificates; best set as WEIR_CLUSTER_TOKEN")
	f.BoolVar(&s.Plaintext, "cluster-plaintext", false, "do without TLS, also off loopback")
}

// check finds the mistakes in those flags, and what keeps the job from running in a cluster.
func check(c remote.Config, p role.Process) error {
	if c.Timeout < minTimeout {
		return errors.New("--heartbeat-timeout must be at least " + minTimeout.String())
	}
	if err := c.Security.Validate(); err != nil {
		return err
	}
	_, err := launch.Distribute(p.Job, launch.Distribution{})
	return errors.Join(named("--bind", c.Security.Admit(c.Bind)), err)
}

// named prefixes an error with the flag that caused it. It returns nil for nil.
func named(flag string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", flag, err)
}
