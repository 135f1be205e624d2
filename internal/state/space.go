// Package state holds the keyed state of one subtask of one operator.
//
// Hot values stay typed, in one hash table per state and key group, in front
// of a backend's store of ordered bytes. With a backend on disk the tables are
// a write-back cache: when they outgrow their budget, whole key groups are
// written to the store and dropped, in turn. Otherwise they hold everything.
//
// A checkpoint costs what has changed. It is the store's snapshot plus a flat file of the entries
// that the store lacks, or without a store on disk a chain of such files. [Capture] has the steps.
//
// All methods belong to the task's goroutine, unless they say otherwise. They
// report errors through Config.Fail and go on as if the state were empty; a
// failed task takes no further checkpoint.
//
// It may import checkpoint/snapshot, keygroup, codec and base.
package state

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/weir/weir/internal/base/apart"
	"github.com/weir/weir/internal/base/erased"
	"github.com/weir/weir/internal/base/threshold"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/keygroup"
	"github.com/weir/weir/statebackend"
)

// Config places a space in a running job.
type Config struct {
	Groups  int
	Range   keygroup.Range
	Backend statebackend.Backend
	// Dir is a scratch folder for this space alone.
	Dir string
	// Memory is the budget, in bytes, for the cache and the store together.
	Memory int64
	Logger *slog.Logger
	Fail   func(error)
	// Thresholds may be nil, for the defaults.
	Thresholds *threshold.Set
}

// A Space is the keyed state of one subtask, like Flink's keyed state backend. States are declared
// on it, then it is opened, and then it is used for one key at a time.
type Space[K comparable] struct {
	Core
	key K
}

// Core is the part of a Space that does not depend on the key's type.
type Core struct {
	Config
	// limits is a copy of Config.Thresholds, which saves an indirection.
	limits   threshold.Set
	keys     *codec.KeyPlan
	keyType  *erased.Type
	hasher   keygroup.Hasher
	textKeys bool
	codecs   []codec.Custom
	declared []snapshot.State
	// tables are in the order of declared.
	tables []keyedState
	// mistakes are the errors made in declaring states.
	mistakes []error
	expiries []*Expiry
	// values are the tables to warm: those with one value for each key, and any added by AlsoWarm.
	values []Warmer
	// readers are the tables that read ahead.
	readers []*table
	// Prefetches are the addresses to prefetch during the current block of records.
	Prefetches []uintptr

	// currentKey points to the current key, and hash is its hash.
	currentKey unsafe.Pointer
	hash       uint64
	// keptSelection is the selection in which keepKey has last copied the key.
	keptSelection uint64
	// selection goes up whenever a key is selected or deselected, and at an eviction. A pointer to
	// an entry is remembered together with it, and is valid for as long as it stays the same.
	selection uint64
	// interval numbers the times between two barriers. It wraps around, and is never zero.
	interval uint16
	// HintIndex is the index of the current record or timer in the tables' hints.
	HintIndex uint8
	// selected is the current key's group, counted from Range.Start, or -1 if there is no current
	// key.
	selected int

	store statebackend.Store
	// unordered says that the store gains nothing from sorted keys.
	unordered bool
	// written says that the store may hold something.
	written bool
	// capture is the latest capture, or nil.
	capture *Capture
	// budget is the cache's limit in bytes, or zero if the cache is never trimmed.
	budget int64
	// victim is the next key group to evict, counted from Range.Start.
	victim int
	// steps counts the calls of Step since it has last trimmed.
	steps     int
	restoring bool

	// Misses counts the keys, once for each time they are selected, for which a store on disk
	// has been read.
	Misses        int64
	missSelection uint64

	Floors  Floors
	uploads uploads
	// capturedSelection is the selection at the last capture. State cannot change unless a key is selected.
	capturedSelection uint64
	// resets counts, by key group, the times that a table has dropped tombstones which the chain
	// needs. The group's next checkpoint must then be an image.
	resets []int

	scratch []byte
	// earlyScratch is for preserving an entry, which may happen while scratch is in use.
	earlyScratch []byte
	value        []byte
	pending      batch
}

// A keyedState is what a space needs of each of its states.
type keyedState interface {
	// open sizes the table. partial says that the store may hold its entries.
	open(groups int, partial bool)
	// footprint estimates the bytes held, at their most during a checkpoint.
	footprint() int64
	// evict passes a key group's entries that the store lacks to writeBack, and forgets the group.
	evict(group int) error
	// endInterval counts a key group's changes since the last barrier as unsaved, and adds it to sum.
	endInterval(group int, sum *tally)
	// freeze fixes a key group's unsaved entries, or all of them for an image. It returns nil if
	// there are none.
	freeze(group int, image bool) *frozenShard
	// settle notes that any entry so far may reach the base, so its delete will have to as well.
	settle()
	// markSaved notes that the base has the unsaved entries. If they are on their way to the store,
	// nothing may rely on that before awaitCut has succeeded.
	markSaved()
	// load restores an entry, for the current key.
	load(k snapshot.Key, e statebackend.Entry) error
	// loadRun restores the leading entries that belong to one key group and this state, and returns
	// the rest. The state must have none of them yet.
	loadRun(group int, entries []byte) (rest []byte, err error)
}

// NewSpace returns a space without states.
func NewSpace[K comparable](keys *codec.Key[K], codecs []codec.Custom) *Space[K] {
	s := apart.New[Space[K]]()
	s.init(keys.Plan(), erased.TypeFor[K](), unsafe.Pointer(&s.key), codecs)
	return s
}

func (s *Core) init(keys *codec.KeyPlan, keyType *erased.Type, currentKey unsafe.Pointer, codecs []codec.Custom) {
	s.codecs = codecs
	s.selection = 1
	s.interval = 1
	s.selected = -1
	s.limits = threshold.Default()
	s.keys = keys
	s.keyType = keyType
	s.currentKey = currentKey
	s.hasher = keygroup.NewHasher(keys)
	s.textKeys = keyType.Reflect.Kind() == reflect.String
}

// Declared returns the states, and the mistakes made in declaring them.
func (s *Core) Declared() ([]snapshot.State, error) { return s.declared, errors.Join(s.mistakes...) }

func (s *Core) declare(d snapshot.State, t keyedState) uint16 {
	switch {
	case s.store != nil:
		s.Fail(fmt.Errorf("state %q is declared after the operator has started; declare it in the constructor", d.Name))
	case slices.ContainsFunc(s.declared, func(o snapshot.State) bool { return o.Name == d.Name }):
		s.mistakes = append(s.mistakes, fmt.Errorf("state %q is declared twice", d.Name))
	case len(s.declared) == snapshot.MaxStates:
		s.mistakes = append(s.mistakes, fmt.Errorf("more than %d states are declared", snapshot.MaxStates))
	}
	s.declared = append(s.declared, d)
	s.tables = append(s.tables, t)
	return uint16(len(s.tables) - 1)
}

// describe returns the declaration of a state whose values are stored as a type, and their plan.
func (s *Core) describe(name string, kind snapshot.StateKind, values *erased.Type) (snapshot.State, *codec.Plan) {
	d := snapshot.State{Name: name, Kind: kind}
	plan := s.planFor(name, values)
	if plan != nil {
		d.Value = plan.Schema()
		d.UpgradeValue = plan.Upgrade
	}
	return d, plan
}

func (s *Core) planFor(state string, values *erased.Type) *codec.Plan {
	plan, err := codec.NewPlan(values, s.codecs...)
	if err != nil {
		s.mistakes = append(s.mistakes, fmt.Errorf("state %q: %w", state, err))
	}
	return plan
}

// CodecFor returns the codec for all or part of a state's values. If there is none, it records the
// mistake and returns nil, and the space is then never opened.
func CodecFor[V any](s *Core, state string) *codec.Codec[V] {
	return (*codec.Codec[V])(s.planFor(state, erased.TypeFor[V]()))
}

// Select makes key, whose canonical hash is given, the current key.
func (s *Space[K]) Select(key K, hash uint64) {
	s.key = key
	s.selectHash(hash)
}

// selectHash selects the key that has just been stored as the current one.
func (s *Core) selectHash(hash uint64) {
	s.hash = hash
	s.selected = s.group(hash)
	s.selection++
}

// Deselect leaves the space without a current key, so that a use of keyed state panics.
func (s *Core) Deselect() {
	s.selected = -1
	s.selection++
}

var errNoKey = errors.New("keyed state can be used only for a keyed record or a timer")

func (s *Core) currentGroup() int {
	if s.selected < 0 {
		panic(errNoKey)
	}
	return s.selected
}

// SelectKey is Select for a key whose hash is not at hand.
func (s *Space[K]) SelectKey(key K) {
	s.key = key
	s.selectHash(s.hasher.Hash(s.currentKey))
}

// keepKey makes the current key fit to be stored. It copies a string, since that is often cut from a
// longer one, which it would keep alive, and lies far from the other keys in memory.
func (s *Core) keepKey() {
	if s.textKeys && s.keptSelection != s.selection {
		text := (*string)(s.currentKey)
		*text = strings.Clone(*text)
		s.keptSelection = s.selection
	}
}

// Key returns the current key.
func (s *Space[K]) Key() K { return s.key }

// CurrentKey is Key for a caller that must have one.
func (s *Space[K]) CurrentKey() K {
	s.currentGroup()
	return s.key
}

// Hash returns the hash of the current key.
func (s *Core) Hash() uint64 { return s.hash }

// group returns the index of a hash's key group within the space.
func (s *Core) group(hash uint64) int { return keygroup.Of(hash, s.Groups) - s.Range.Start }

// Cached estimates the bytes in the tables.
func (s *Core) Cached() (bytes int64) {
	for _, t := range s.tables {
		bytes += t.footprint()
	}
	return bytes
}

// Downloading returns about how many bytes of the restored state have yet to reach the local disk.
func (s *Core) Downloading() int64 {
	if store, ok := s.store.(statebackend.Downloader); ok {
		return store.Downloading()
	}
	return 0
}

// miss counts a read of the store, once for each selection.
func (s *Core) miss() {
	if s.budget > 0 && s.missSelection != s.selection {
		s.Misses++
		s.missSelection = s.selection
	}
}

// TrimPeriod is the number of records after which to call Trim.
const TrimPeriod = 64

// Step is called after each timer, query and restored entry, and now and then calls Trim.
func (s *Core) Step() {
	s.steps++
	if s.steps >= s.limits.TrimPeriod {
		s.steps = 0
		s.Trim()
	}
}

// Trim evicts key groups until the cache fits its budget. Pointers into tables
// do not survive it.
func (s *Core) Trim() {
	if s.budget == 0 {
		return
	}
	for range s.Range.Len() {
		used := s.Cached()
		// An eviction would wait for a pending cut, so the cache may exceed its budget a little
		// until then.
		if used <= s.budget || s.cutting() && used <= s.budget+s.budget/100*s.limits.Overdraft {
			return
		}
		if err := s.evict(s.victim, s.tables); err != nil {
			s.Fail(err)
			return
		}
		s.victim = (s.victim + 1) % s.Range.Len()
	}
}

// evict moves a key group of some tables from the cache to the store.
func (s *Core) evict(group int, tables []keyedState) error {
	if s.cutting() {
		s.limits.Cross(threshold.EvictionAwaitsCut)
	}
	// Entries marked as saved may still be on their way there.
	if err := s.awaitCut(); err != nil {
		return err
	}
	s.selection++
	s.budget = max(1, s.Memory/100*evictingShare)
	for _, t := range tables {
		if err := t.evict(group); err != nil {
			return err
		}
	}
	return s.writePending()
}

// writeBack adds an evicted entry to the next write. A hot key's group can be all of the cache, and
// a copy of that would double it.
func (s *Core) writeBack(e statebackend.Entry) error {
	s.pending.add(e)
	if int64(len(s.pending.buf)) < max(int64(s.limits.WriteChunk), s.budget/8) {
		return nil
	}
	return s.writePending()
}

func (s *Core) writePending() error {
	if s.pending.len() == 0 {
		return nil
	}
	defer s.pending.reset()
	if s.restoring {
		s.limits.Cross(threshold.EvictedInRestore)
	} else {
		s.limits.Cross(threshold.GroupEvicted)
	}
	return s.write(s.arranged(&s.pending))
}

// arranged returns a batch's entries, whose keys must differ, in the order that the store takes fastest.
func (s *Core) arranged(b *batch) []statebackend.Entry {
	entries := b.entries()
	if !s.unordered {
		slices.SortFunc(entries, func(x, y statebackend.Entry) int { return bytes.Compare(x.Key, y.Key) })
	}
	return entries
}

// cutting reports whether the latest capture has yet to take the store's snapshot.
func (s *Core) cutting() bool { return s.capture != nil && !s.capture.isCut() }

// awaitCut returns when the latest capture has let go of the store. If its cut has
// failed, the store may lack entries that are marked as saved. Then every later
// eviction, write and capture fails here, so the loss never reaches a checkpoint.
func (s *Core) awaitCut() error {
	if s.capture == nil {
		return nil
	}
	return s.capture.Cut()
}

func (s *Core) write(entries []statebackend.Entry) error {
	if err := s.awaitCut(); err != nil {
		return err
	}
	s.written = true
	return s.store.Write(entries)
}

// read returns a stored value, valid until the next read.
func (s *Core) read(key []byte) ([]byte, bool) {
	if !s.written {
		return nil, false
	}
	s.miss()
	value, ok, err := s.store.Get(s.value[:0], key)
	if err != nil {
		s.Fail(err)
		return nil, false
	}
	s.value = value
	return value, ok
}

// scan copies up to limit entries from [lo, hi) into page.
func (s *Core) scan(lo, hi []byte, limit int, page *batch) []statebackend.Entry {
	page.reset()
	if !s.written || bytes.Compare(lo, hi) >= 0 {
		return nil
	}
	s.miss()
	err := s.store.Scan(lo, hi, func(key, value []byte) bool {
		page.add(statebackend.Entry{Key: key, Value: value})
		return page.len() < limit
	})
	if err != nil {
		s.Fail(err)
		return nil
	}
	return page.entries()
}

// Close releases the store and its folder. No method of a capture may be running.
func (s *Core) Close() (err error) {
	// The steps are deferred, so that a backend that panics in one does not skip the rest.
	if s.Dir != "" {
		defer func() { err = errors.Join(err, os.RemoveAll(s.Dir)) }()
	}
	if s.store != nil {
		defer func() { err = errors.Join(err, s.store.Close()) }()
	}
	if s.capture != nil {
		return s.capture.Close()
	}
	return nil
}
