package testserver

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
)

// PostgresPassword is that of the superuser, "weir".
const PostgresPassword = "weir-pg-secret"

// Postgres is a PostgreSQL server with stock settings. To share one among the tests of a
// package, declare a zero value, call Start in each test, and Close in TestMain.
type Postgres struct {
	mu      sync.Mutex
	bin     string
	dir     string // empty until the cluster exists
	address string
	running bool
}

// StartPostgres starts a server that lasts as long as the test.
func StartPostgres(tb testing.TB) *Postgres {
	tb.Helper()
	p := new(Postgres)
	tb.Cleanup(func() {
		if err := p.Close(); err != nil {
			tb.Error(err)
		}
	})
	p.Start(tb)
	return p
}

// Address returns the server's host and port, which stay the same after a Crash.
func (p *Postgres) Address() string { return p.address }

// URL returns the superuser's connection string, with the password.
func (p *Postgres) URL() string {
	return fmt.Sprintf("postgres://weir:%s@%s/postgres?sslmode=disable", PostgresPassword, p.address)
}

// Start returns once the server takes connections. It does nothing if it runs already.
func (p *Postgres) Start(tb testing.TB) {
	tb.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running {
		return
	}
	if p.dir == "" {
		p.bin, p.address = postgresPrograms(tb), FreeAddress(tb)
		if err := p.create(); err != nil {
			tb.Fatal(err)
		}
	}
	host, port, _ := net.SplitHostPort(p.address)
	options := fmt.Sprintf("-h %s -p %s -c unix_socket_directories=", host, port)
	if err := p.run("pg_ctl", "start", "--wait", "--pgdata=data", "--log=log", "-o", options); err != nil {
		log, _ := os.ReadFile(filepath.Join(p.dir, "log"))
		tb.Fatalf("%v\n%s", err, log)
	}
	p.running = true
}

// Crash ends the server at once, so that its next Start has to replay its log.
func (p *Postgres) Crash(tb testing.TB) {
	tb.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.stop(); err != nil {
		tb.Fatal(err)
	}
}

// Close ends the server, if there is one, and removes its files.
func (p *Postgres) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.stop(); err != nil {
		return err
	}
	return os.RemoveAll(p.dir)
}

// stop signals the process whose id is in the data folder.
func (p *Postgres) stop() error {
	if !p.running {
		return nil
	}
	p.running = false
	return p.run("pg_ctl", "stop", "--wait", "--pgdata=data", "--mode=immediate")
}

// postgresPrograms returns the folder of the server's programs, which Debian keeps off the PATH.
func postgresPrograms(tb testing.TB) string {
	tb.Helper()
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1])
	}
	return filepath.Dir(Program(tb, "initdb"))
}

func (p *Postgres) create() (err error) {
	// A test's own temporary folder is closed to other users, and may not last long enough.
	if p.dir, err = os.MkdirTemp("", "weir-postgres-"); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(p.dir, "password"), []byte(PostgresPassword), 0o644); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		owner, err := user.Lookup("postgres")
		if err != nil {
			return fmt.Errorf("PostgreSQL does not run as root: %w", err)
		}
		uid, _ := strconv.Atoi(owner.Uid)
		if err := os.Chown(p.dir, uid, -1); err != nil {
			return err
		}
	}
	return p.run("initdb", "--pgdata=data", "--username=weir", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync")
}

func (p *Postgres) run(program string, args ...string) error {
	args = append([]string{filepath.Join(p.bin, program)}, args...)
	if os.Geteuid() == 0 {
		args = append([]string{"runuser", "-u", "postgres", "--"}, args...)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = p.dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return nil
}
