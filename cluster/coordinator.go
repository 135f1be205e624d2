package cluster

import (
	"errors"
	"time"

	"github.com/spf13/pflag"

	"github.com/weir/weir/internal/cluster/remote"
	"github.com/weir/weir/internal/cluster/role"
)

type coordinator struct {
	cfg   remote.CoordinatorConfig
	lease lease
}

func (c *coordinator) Declare(f *pflag.FlagSet) {
	f.StringVar(&c.cfg.Bind, "bind", "127.0.0.1:6120", "the `ADDR` at which workers join")
	f.DurationVar(&c.cfg.Settle, "settle", 3*time.Second, "how long the workers must stay the same before the job rescales to them")
	c.lease.declare(f)
	declare(f, &c.cfg.Config)
}

func (c *coordinator) Check(p role.Process) error {
	if c.cfg.Settle < 0 {
		return errors.New("--settle cannot be negative")
	}
	return errors.Join(c.lease.check(), check(c.cfg.Config, p))
}

func (c *coordinator) Prepare(p role.Process) (end func(finished bool), err error) {
	resign := func() {}
	if c.lease.name != "" {
		candidate, err := c.lease.candidate(p.Logger)
		if err != nil {
			return nil, named("--lease", err)
		}
		c.cfg.Elect = candidate.elect
		resign = candidate.resign
	}
	c.cfg.Flags = p.Flags
	pool, err := remote.Coordinate(p.Job, c.cfg)
	if err != nil {
		return nil, err
	}
	p.Logger.Info("workers can join", "address", pool.Addr().String())
	return func(finished bool) {
		pool.Close(finished)
		resign()
	}, nil
}
