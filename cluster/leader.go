package cluster

import (
	"errors"
	"time"

	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/cluster/remote"
	"github.com/weir/weir/internal/cluster/role"
)

// A leader is the role of the command "coordinator". With a lease it is a standby until elected.
type leader struct {
	cfg   remote.LeaderConfig
	lease lease
}

func (l *leader) Declare(f *pflag.FlagSet) {
	f.StringVar(&l.cfg.Bind, "bind", "127.0.0.1:6120", "the `ADDR` at which workers join")
	f.DurationVar(&l.cfg.Settle, "settle", 3*time.Second, "how long the workers must stay the same before the job rescales to them")
	l.lease.declare(f)
	declare(f, &l.cfg.Config)
}

func (l *leader) Check(p role.Process) error {
	if l.cfg.Settle < 0 {
		return errors.New("--settle cannot be negative")
	}
	return errors.Join(l.lease.check(), check(l.cfg.Config, p))
}

func (l *leader) Prepare(p role.Process) (end func(finished bool), err error) {
	resign := func() {}
	if l.lease.name != "" {
		candidate, err := l.lease.candidate(p.Logger)
		if err != nil {
			return nil, named("--lease", err)
		}
		l.cfg.Elect = candidate.elect
		resign = candidate.resign
	}
	l.cfg.Flags = p.Flags
	pool, err := remote.Lead(p.Job, l.cfg)
	if err != nil {
		return nil, err
	}
	p.Logger.Info("workers can join", "address", pool.Addr().String())
	return func(finished bool) {
		pool.Close(finished)
		resign()
	}, nil
}
