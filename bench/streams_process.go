package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A contender is a program that runs the job of "bench kafka-streams".
type contender struct {
	name string
	// command starts it, and rehearsal does so for the run that is not measured.
	command, rehearsal []string
}

// buildContenders compiles both programs into work.
func buildContenders(ctx context.Context, work string) (weir, streams contender, err error) {
	root, err := moduleDir()
	if err != nil {
		return weir, streams, err
	}
	home := filepath.Join(root, "bench", "kafkastreams")
	program, peer := filepath.Join(work, "weirjob"), filepath.Join(work, "peer.jar")
	jars, classes := filepath.Join(work, "jars"), filepath.Join(work, "classes")
	for _, step := range [][]string{
		{"go", "build", "-o", program, "./weirjob"},
		{"mvn", "-q", "-B", "--strict-checksums", "org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies", "-DoutputDirectory=" + jars},
		{"javac", "--release", "17", "-proc:none", "-cp", filepath.Join(jars, "*"), "-d", classes, "src/Peer.java"},
		{"jar", "cf", peer, "-C", classes, ".", "-C", "src", "streams.properties"},
	} {
		cmd := exec.CommandContext(ctx, step[0], step[1:]...)
		cmd.Dir = home
		if out, err := cmd.CombinedOutput(); err != nil {
			return weir, streams, fmt.Errorf("%s: %w\n%s", step[0], err, out)
		}
	}
	java := func(archiveFlag string) []string {
		command := []string{"java", "@" + filepath.Join(home, "jvm.options"), archiveFlag + filepath.Join(work, "peer.jsa")}
		command = append(command, strings.Fields(os.Getenv("PEER_JVM"))...)
		return append(command, "-Djava.io.tmpdir="+work, "-cp", peer+":"+filepath.Join(jars, "*"), "Peer")
	}
	// The rehearsal leaves an archive of loaded classes, from which the JVM starts sooner.
	streams = contender{"kafka-streams", java("-XX:SharedArchiveFile="), java("-XX:ArchiveClassesAtExit=")}
	return contender{"weir", []string{program}, []string{program}}, streams, nil
}

// A jobProcess is one process of a contender. It is watched through Linux's /proc.
type jobProcess struct {
	cmd     *exec.Cmd
	started time.Time
	// alive ends when the process has, with that as its cause.
	alive  context.Context
	exited chan struct{}
	// marks has the CPU time, less the JIT compiler's, at each line that the process has printed.
	// Read it after the exit.
	marks []time.Duration
}

func startJob(ctx context.Context, command []string) (*jobProcess, error) {
	p := &jobProcess{cmd: exec.CommandContext(ctx, command[0], command[1:]...), started: time.Now(), exited: make(chan struct{})}
	p.cmd.Stderr = os.Stderr
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	alive, end := context.WithCancelCause(ctx)
	p.alive = alive
	go func() {
		defer close(p.exited)
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			p.marks = append(p.marks, p.cpu()-p.compilerCPU())
		}
		_ = p.cmd.Wait() // The state says how it has ended.
		end(fmt.Errorf("the job has ended: %v", p.cmd.ProcessState))
	}()
	return p, nil
}

// cpu returns the time that all threads have run so far, in user and kernel mode.
func (p *jobProcess) cpu() time.Duration {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
	return cpuInStat(string(stat))
}

// compilerCPU returns the part of that time that a JVM's compiler threads have taken.
func (p *jobProcess) compilerCPU() (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", p.cmd.Process.Pid))
	for _, path := range threads {
		stat, _ := os.ReadFile(path)
		if strings.Contains(string(stat), " CompilerThre") {
			total += cpuInStat(string(stat))
		}
	}
	return total
}

// cpuInStat adds fields 14 and 15 of a process's stat file, which count hundredths of a second.
// Field 2 is the program's name in parentheses, and may have spaces.
func cpuInStat(stat string) time.Duration {
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) < 13 {
		return 0
	}
	user, _ := strconv.Atoi(fields[11])
	kernel, _ := strconv.Atoi(fields[12])
	return time.Duration(user+kernel) * 10 * time.Millisecond
}

func (p *jobProcess) peakMiB() int64 {
	return statusOf(strconv.Itoa(p.cmd.Process.Pid), "VmHWM") >> 20
}

// kill is kill -9. It does nothing to a process that has ended.
func (p *jobProcess) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// stop lets the job end in order.
func (p *jobProcess) stop() {
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	defer time.AfterFunc(outputPatience, p.kill).Stop()
	<-p.exited
}
