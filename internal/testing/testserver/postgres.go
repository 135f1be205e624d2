package testserver

import (
	"errors"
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

// Program returns the path of a program that comes with the server, such as psql.
func (p *Postgres) Program(name string) string { return filepath.Join(p.bin, name) }

// Configure restarts the server with these files, by name, in its data folder. Settings go
// into postgresql.auto.conf.
func (p *Postgres) Configure(tb testing.TB, files map[string]string) {
	tb.Helper()
	p.whileDown(tb, func() error {
		for name, text := range files {
			path := filepath.Join(p.dir, "data", name)
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				return err
			}
			if err := giveToServer(path); err != nil {
				return err
			}
		}
		return nil
	})
}

// Backup copies the server's files. The function that it returns restarts the server on the
// copy, which is what a client sees of a failover to a replica that has lagged since.
func (p *Postgres) Backup(tb testing.TB) (restore func()) {
	tb.Helper()
	p.whileDown(tb, func() error { return p.runAsServer("cp", "-Rp", "data", "backup") })
	return func() {
		p.whileDown(tb, func() error {
			data := filepath.Join(p.dir, "data")
			return errors.Join(os.RemoveAll(data), os.Rename(filepath.Join(p.dir, "backup"), data))
		})
	}
}

func (p *Postgres) whileDown(tb testing.TB, change func() error) {
	tb.Helper()
	// After a crash the server would sync all its files, which takes long.
	p.running = false
	if err := p.run("pg_ctl", "stop", "--wait", "--pgdata=data", "--mode=fast"); err != nil {
		tb.Fatal(err)
	}
	if err := change(); err != nil {
		tb.Fatal(err)
	}
	p.Start(tb)
}

// postgresPrograms returns the folder of the server's programs, which Debian keeps off the PATH.
// WEIR_POSTGRES_BIN names that of another version.
func postgresPrograms(tb testing.TB) string {
	tb.Helper()
	if os.Geteuid() == 0 {
		Program(tb, "runuser") // The server refuses to run as root.
	}
	if dir := os.Getenv("WEIR_POSTGRES_BIN"); dir != "" {
		return dir
	}
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1])
	}
	return filepath.Dir(Program(tb, "initdb"))
}

func (p *Postgres) create() (err error) {
	// A test's own temporary folder is closed to other users, and may not last long enough.
	p.dir, err = os.MkdirTemp("", "weir-postgres-")
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(p.dir, "password"), []byte(PostgresPassword), 0o644); err != nil {
		return err
	}
	if err := giveToServer(p.dir); err != nil {
		return err
	}
	return p.run("initdb", "--pgdata=data", "--username=weir", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync")
}

// giveToServer makes a file belong to the user that the server runs as.
func giveToServer(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	owner, err := user.Lookup("postgres")
	if err != nil {
		return fmt.Errorf("PostgreSQL does not run as root: %w", err)
	}
	uid, _ := strconv.Atoi(owner.Uid)
	return os.Chown(path, uid, -1)
}

func (p *Postgres) run(program string, args ...string) error {
	return p.runAsServer(p.Program(program), args...)
}

func (p *Postgres) runAsServer(program string, args ...string) error {
	args = append([]string{program}, args...)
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
