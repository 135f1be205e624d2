package s3_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
	"github.com/weir/weir/storage/internal/contract"
	"github.com/weir/weir/storage/s3"
)

func noise(seed byte, size int) string {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(content) // it never fails
	return string(content)
}

// uploads counts those to a key that are neither complete nor aborted.
func (r *rig) uploads(key string) int {
	result, err := r.server.Client.ListMultipartUploads(r.Context(), r.bucket(), key, "", "", "", 100)
	r.must(err)
	return len(result.Uploads)
}

// publishes reports whether a request would make the object x appear.
func publishes(req *http.Request) bool {
	return strings.HasSuffix(req.URL.Path, "/x") && req.Header.Get("If-None-Match") == "*"
}

func listingsOverSeveralPages(r *rig) {
	var pages atomic.Int64
	r.intercept(func(w http.ResponseWriter, req *http.Request, server http.Handler) {
		// A page that fails must neither end the listing nor repeat a name.
		if req.URL.Query().Has("continuation-token") && pages.Add(1) == 2 {
			refuse(w, http.StatusServiceUnavailable, "SlowDown")
		} else {
			server.ServeHTTP(w, req)
		}
	})
	s := r.openWith("/job", s3.NewWithLimits(r.opts, 3, 0))
	var want []string
	for i := range 8 {
		want = append(want, fmt.Sprintf("a/%d", i))
		r.must(s.Create(r.Context(), want[i], contract.Text("")))
	}
	r.must(s.Create(r.Context(), "a/3-deep/x", contract.Text("")))
	contract.WantList(r.T, s, "a", want...)
	if folders, err := s.(storage.Remote).Folders(r.Context(), "a"); err != nil || !slices.Equal(folders, []string{"a/3-deep"}) || pages.Load() < 4 {
		r.Errorf("got folders %q and %v after %d further pages", folders, err, pages.Load())
	}
}

func largeObject(r *rig) {
	// The second and third parts, up and down, each wait for the other.
	var up, down sync.WaitGroup
	up.Add(2)
	down.Add(2)
	r.intercept(func(w http.ResponseWriter, req *http.Request, server http.Handler) {
		if part, span := req.URL.Query().Get("partNumber"), req.Header.Get("Range"); part == "2" || part == "3" {
			up.Done()
			up.Wait()
		} else if span != "" && !strings.HasPrefix(span, "bytes=0-") {
			down.Done()
			down.Wait()
		}
		server.ServeHTTP(w, req)
	})
	s, content := r.open(""), noise(0, 2*s3.PartBytes+1)
	r.must(s.Create(r.Context(), "x", contract.Text(content)))
	contract.WantContent(r.T, s, "x", content)
	contract.WantError(r.T, s.Create(r.Context(), "x", contract.Text(content)), fs.ErrExist)

	// The reader has the only spare part, and the copy must not wait for that.
	r.opts = r.server.Options()
	s = r.openWith("", s3.NewWithLimits(r.opts, 1000, 1))
	from, err := s.Open(r.Context(), "x")
	r.must(err)
	r.must(s.Create(r.Context(), "copy", func(w io.Writer) error {
		_, err := io.CopyN(w, from, 2*s3.PartBytes)
		return err
	}))
	r.must(from.Close())
	contract.WantContent(r.T, s, "copy", content[:2*s3.PartBytes])
	contract.WantList(r.T, s, ".", "copy", "x")
}

func racingLargeCreates(r *rig) {
	s, errs := r.open(""), make([]error, 2)
	var begun, done sync.WaitGroup
	begun.Add(len(errs))
	for i := range errs {
		done.Go(func() {
			errs[i] = s.Create(r.Context(), "x", func(w io.Writer) error {
				err := contract.Text(noise(byte(i), s3.PartBytes+1))(w)
				begun.Done()
				begun.Wait() // both have found the name free
				return err
			})
		})
	}
	done.Wait()
	winner := max(0, slices.Index(errs, nil))
	r.must(errs[winner])
	contract.WantError(r.T, errs[1-winner], fs.ErrExist)
	contract.WantContent(r.T, s, "x", noise(byte(winner), s3.PartBytes+1))
	contract.WantList(r.T, s, ".", "x")
	if r.uploads("x") != 0 {
		r.Error("the loser's upload is left")
	}
}

// loseReplies lets requests that publish x reach the server, but drops the connection
// in place of the reply as long as the result is above zero.
func (r *rig) loseReplies() *atomic.Int64 {
	left := new(atomic.Int64)
	r.intercept(func(w http.ResponseWriter, req *http.Request, server http.Handler) {
		if publishes(req) && left.Add(-1) >= 0 {
			server.ServeHTTP(httptest.NewRecorder(), req)
			panic(http.ErrAbortHandler)
		}
		server.ServeHTTP(w, req)
	})
	return left
}

func lostReply(r *rig) {
	left := r.loseReplies()
	s := r.open("")
	for _, c := range []struct{ size, lost int }{{1, 1}, {1, 100}, {s3.PartBytes + 1, 1}} {
		left.Store(int64(c.lost))
		r.must(s.Create(r.Context(), "x", contract.Text(noise(0, c.size))))
		contract.WantContent(r.T, s, "x", noise(0, c.size))
		contract.WantList(r.T, s, ".", "x")
		if left.Load() == int64(c.lost) {
			r.Error("no reply was lost")
		}
		r.must(s.Delete(r.Context(), "x"))
	}
}

func lostReplyToLoser(r *rig) {
	left := r.loseReplies()
	s := r.open("")
	r.must(s.Create(r.Context(), "x", contract.Text("alike")))
	left.Store(1)
	contract.WantError(r.T, s.Create(r.Context(), "x", contract.Text("alike")), fs.ErrExist)
}

func conflictsAndBrokenReplies(r *rig) {
	var puts, gets atomic.Int64
	r.intercept(func(w http.ResponseWriter, req *http.Request, server http.Handler) {
		switch {
		case strings.HasSuffix(req.URL.Path, "/echo"):
			http.Error(w, fmt.Sprint(req.Header), http.StatusBadRequest)
		case publishes(req) && puts.Add(1) == 1:
			refuse(w, http.StatusConflict, "ConditionalRequestConflict")
		case req.Method == http.MethodGet && gets.Add(1) == 1:
			reply := httptest.NewRecorder()
			server.ServeHTTP(reply, req)
			for name, values := range reply.Header() {
				w.Header()[name] = values
			}
			w.WriteHeader(reply.Code)
			_, _ = w.Write(reply.Body.Bytes()[:2])
		default:
			server.ServeHTTP(w, req)
		}
	})
	s := r.open("")
	r.must(s.Create(r.Context(), "x", contract.Text("whole")))
	contract.WantContent(r.T, s, "x", "whole")
	if puts.Load() != 2 || gets.Load() != 2 {
		r.Errorf("it took %d writes and %d reads", puts.Load(), gets.Load())
	}
	_, err := s.Open(r.Context(), "echo")
	r.wantError(err, "400 Bad Request")
	r.wantNoSecret("a proxy's error", err.Error())
}

// The store here fails each completion, and then does not know its upload, or the parts.
func failedCompletions(r *rig) {
	var failed sync.Map
	var first, later atomic.Pointer[reply]
	r.intercept(func(w http.ResponseWriter, req *http.Request, server http.Handler) {
		if !publishes(req) {
			server.ServeHTTP(w, req)
		} else if _, again := failed.LoadOrStore(req.URL.Query().Get("uploadId"), true); again {
			refuse(w, later.Load().status, later.Load().code)
		} else {
			refuse(w, first.Load().status, first.Load().code)
		}
	})
	s := r.open("").(storage.Bucket)
	r.must(s.Create(r.Context(), "source", contract.Text("staged")))
	conflict, broken := reply{http.StatusConflict, "ConditionalRequestConflict"}, reply{http.StatusBadGateway, "BadGateway"}
	noUpload, noPart := reply{http.StatusNotFound, "NoSuchUpload"}, reply{http.StatusBadRequest, "InvalidPart"}
	for _, c := range []struct {
		first, later reply
		want         string
	}{
		{conflict, conflict, storage.ErrSpoiled.Error()},
		{conflict, noUpload, "NoSuchUpload"},
		{broken, noUpload, "NoSuchUpload"},
		{broken, noPart, storage.ErrSpoiled.Error()},
	} {
		first.Store(&c.first)
		later.Store(&c.later)
		err := s.Create(r.Context(), "x", contract.Text(noise(0, s3.PartBytes+1)))
		r.wantError(err, c.want)
		if !restart.IsOutage(err) || r.uploads("x") != 0 {
			r.Errorf("got %v and %d uploads, want an outage and none", err, r.uploads("x"))
		}

		ticket, err := s.Stage(r.Context(), "x", "source")
		r.must(err)
		r.wantError(s.Publish(r.Context(), "x", ticket), c.want)
		r.must(s.Abandon(r.Context(), "x"))
		contract.WantList(r.T, s, ".", "source")
	}
}

type reply struct {
	status int
	code   string
}

// Amazon may send a copy's error with the status 200.
func copyThatFailsLate(r *rig) {
	var copies atomic.Int64
	r.intercept(func(w http.ResponseWriter, req *http.Request, server http.Handler) {
		if req.Header.Get("X-Amz-Copy-Source") != "" && copies.Add(1) == 1 {
			refuse(w, http.StatusOK, "InternalError")
		} else {
			server.ServeHTTP(w, req)
		}
	})
	s := r.open("").(storage.Bucket)
	content := noise(0, s3.PartBytes+1)
	r.must(s.Create(r.Context(), "source", contract.Text(content)))
	ticket, err := s.Stage(r.Context(), "x", "source")
	r.must(err)
	r.must(s.Publish(r.Context(), "x", ticket))
	contract.WantContent(r.T, s, "x", content)
}

// The client hangs up ever later, until MinIO has been caught in the middle of a completion.
func completionThatIsCutOff(r *rig) {
	s := r.open("").(storage.Bucket)
	r.must(s.Create(r.Context(), "source", contract.Text("staged")))
	for try, patience := 0, time.Duration(0); try < 300; try++ {
		name := "x" + strconv.Itoa(try)
		ticket, err := s.Stage(r.Context(), name, "source")
		r.must(err)
		ctx, cancel := context.WithTimeout(r.Context(), patience)
		err = s.Publish(ctx, name, ticket)
		cancel()
		patience += 50*time.Microsecond + patience/8
		if err == nil {
			patience = 0
		}
		// The second completion waits for the first, if that is still under way.
		// It may also find the upload gone, for a moment or for good.
		err = s.Publish(r.Context(), name, ticket)
		if err == nil || strings.Contains(err.Error(), "NoSuchUpload") {
			continue
		}
		contract.WantError(r.T, err, storage.ErrSpoiled)
		_, err = s.IsStaged(r.Context(), name, ticket)
		contract.WantError(r.T, err, storage.ErrSpoiled)
		ticket, err = s.Stage(r.Context(), name, "source")
		r.must(err)
		r.must(s.Publish(r.Context(), name, ticket))
		contract.WantContent(r.T, s, name, "staged")
		return
	}
	r.Skip("this release of MinIO has spoiled no upload whose completion was cut off")
}

func bodiesAreChecked(r *rig) {
	var puts atomic.Int64
	r.intercept(func(w http.ResponseWriter, req *http.Request, server http.Handler) {
		switch {
		case req.Method == http.MethodPut && req.Header.Get("Content-Md5") == "":
			refuse(w, http.StatusBadRequest, "InvalidRequest") // as under Object Lock
			return
		case req.Method == http.MethodPut && puts.Add(1) == 1:
			req.Body = io.NopCloser(strings.NewReader("wrong"))
		}
		server.ServeHTTP(w, req)
	})
	s := r.open("")
	r.must(s.Create(r.Context(), "small", contract.Text("right")))
	contract.WantContent(r.T, s, "small", "right")
	r.must(s.Create(r.Context(), "large", contract.Text(noise(0, s3.PartBytes+1))))
}

func noUploadIsAbandoned(r *rig) {
	direct := r.open("")
	var cutOff atomic.Bool
	r.intercept(func(w http.ResponseWriter, req *http.Request, server http.Handler) {
		if cutOff.Load() {
			refuse(w, http.StatusForbidden, "AccessDenied")
		} else {
			server.ServeHTTP(w, req)
		}
	})
	s := r.open("")
	for i, end := range []func(context.CancelFunc) error{
		func(context.CancelFunc) error { return errors.New("failed") },
		func(cancel context.CancelFunc) error { cancel(); return nil },
		func(context.CancelFunc) error { cutOff.Store(true); return nil }, // as by a crash
	} {
		ctx, cancel := context.WithCancel(r.Context())
		name := "x" + strconv.Itoa(i)
		err := s.Create(ctx, name, func(w io.Writer) error {
			r.must(contract.Text(noise(0, s3.PartBytes+1))(w))
			if r.uploads(name) != 1 {
				r.Error("no upload has begun")
			}
			return end(cancel)
		})
		cancel()
		if err == nil || (r.uploads(name) == 1) != cutOff.Load() {
			r.Fatalf("%s: got %v, and %d uploads", name, err, r.uploads(name))
		}
	}
	names, err := direct.List(r.Context(), ".")
	if err != nil || len(names) != 1 || !strings.HasPrefix(names[0], "x2.tmp") {
		r.Fatalf("got %q, %v", names, err)
	}
	r.must(direct.Delete(r.Context(), names[0]))
	contract.WantList(r.T, direct, ".")
	if r.uploads("x2") != 0 {
		r.Error("the sweep has left the upload")
	}
}
