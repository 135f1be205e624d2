package restore

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/checkpoint/archive"
	"github.com/weir/weir/internal/checkpoint/snapshot"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/codec/wire"
	"github.com/weir/weir/internal/keygroup"
	"github.com/weir/weir/restart"
	"github.com/weir/weir/storage"
)

// A mover brings a snapshot's state into the checkpoint folder, and converts it to the form that
// the job declares. Tasks therefore never see any other form.
type mover struct {
	archive.Tools
	from storage.Storage
	to   *archive.Writer
	// foreign says that from's files must be copied even if they stay as they are.
	foreign bool
}

func (p *plan) migrates() bool {
	return slices.ContainsFunc(p.changes, func(c Change) bool { return c.Fate == Migrated || c.Fate == Dropped })
}

// apply carries out a plan, and returns the operators of the first checkpoint.
func (mv mover) apply(ctx context.Context, p *plan) (operators []snapshot.Operator, err error) {
	for _, op := range p.operators {
		out := op.from
		out.Signature = op.to
		if err := op.convertLocal(&out); err != nil {
			return nil, restart.Permanent(fmt.Errorf("operator %q: %w", op.to.Name, err))
		}
		if op.rewritesKeyed() {
			out.Keyed, err = mv.rewrite(ctx, op)
		} else {
			out.Keyed, err = mv.keep(ctx, out.Keyed)
		}
		if err == nil {
			out.ChannelState, err = mv.convertChannelState(ctx, out.ChannelState, op.queued)
		}
		if err != nil {
			return nil, fmt.Errorf("operator %q: %w", op.to.Name, err)
		}
		operators = append(operators, out)
	}
	return operators, nil
}

// keep returns keyed state unchanged, with its files copied if they are foreign.
func (mv mover) keep(ctx context.Context, parts []snapshot.Keyed) (_ []snapshot.Keyed, err error) {
	parts = slices.Clone(parts)
	for i := 0; mv.foreign && err == nil && i < len(parts); i++ {
		parts[i], err = mv.to.Copy(ctx, mv.from, parts[i])
	}
	return parts, err
}

var errNotEmpty = errors.New("not empty")

// forgetEmpty removes the files from those parts of m in which all entries have been deleted, and
// reports whether there were any. A chain or a backend's files do not show that until they are read,
// so it is worth asking only before a refusal.
func (mv mover) forgetEmpty(ctx context.Context, m *snapshot.Metadata) (found bool) {
	for _, op := range m.Operators {
		for i, part := range op.Keyed {
			if part.IsFlat() {
				continue
			}
			if mv.Scan(ctx, mv.from, part, func(_, _ []byte) error { return errNotEmpty }) != nil {
				break
			}
			op.Keyed[i] = part.Flat(nil)
			found = true
		}
	}
	return found
}

func convert(u codec.Upgrade, src []byte) ([]byte, error) {
	if u.Convert == nil {
		return src, nil
	}
	return u.Convert(nil, src)
}

// convertLocal converts the state that the metadata itself holds.
func (op operatorPlan) convertLocal(out *snapshot.Operator) error {
	out.Splits = slices.Clone(out.Splits)
	out.Txns = slices.Clone(out.Txns)
	out.Lists = make([]snapshot.Lists, len(op.from.Lists))
	for i, plan := range op.local {
		if plan.target < 0 {
			continue
		}
		old, now := op.from.Signature.Local[i], op.to.Local[plan.target]
		var values []*[]byte
		for j := range out.Splits {
			values = append(values, &out.Splits[j].Position)
		}
		for j := range out.Txns {
			values = append(values, &out.Txns[j].Value)
		}
		for subtask, lists := range op.from.Lists {
			if out.Lists[subtask] == nil {
				out.Lists[subtask] = snapshot.Lists{}
			}
			items := slices.Clone(lists[old.Name])
			out.Lists[subtask][now.Name] = items
			for j := range items {
				values = append(values, &items[j])
			}
		}
		for _, v := range values {
			var err error
			*v, err = convert(plan.value, *v)
			if err != nil {
				return fmt.Errorf("state %q: %w", now.Name, err)
			}
		}
		if now.Kind == snapshot.BroadcastState && plan.value.Convert != nil &&
			slices.ContainsFunc(out.Lists, func(lists snapshot.Lists) bool { return repeatsKey(lists[now.Name]) }) {
			return fmt.Errorf("state %q: %w", now.Name, errCollision)
		}
	}
	return nil
}

// repeatsKey reports whether two of a broadcast map's pairs have the same key.
func repeatsKey(pairs [][]byte) bool {
	seen := map[string]bool{}
	for _, pair := range pairs {
		in := wire.NewReader(pair)
		// These cannot fail, since the codec has just written the pair.
		_ = in.Array(2)
		_ = in.Skip()
		seen[string(pair[:len(pair)-len(in.Rest())])] = true
	}
	return len(seen) < len(pairs)
}

func (op operatorPlan) rewritesKeyed() bool {
	return op.key.Convert != nil || slices.ContainsFunc(op.keyed, func(s statePlan) bool {
		return s.target < 0 || s.entry.Convert != nil || s.value.Convert != nil
	})
}

// rewrite returns the operator's keyed state, converted.
func (mv mover) rewrite(ctx context.Context, op operatorPlan) ([]snapshot.Keyed, error) {
	r := rewriter{operatorPlan: op, origins: map[uint64]uint64{}}
	write := func(part snapshot.Keyed, from ...snapshot.Keyed) (snapshot.Keyed, error) {
		entries, err := mv.to.Entries(ctx, func(put func(key, value []byte) error) (err error) {
			for i := 0; err == nil && i < len(from); i++ {
				err = mv.Scan(ctx, mv.from, from[i], func(key, value []byte) error { return r.rewrite(key, value, part.Groups, put) })
			}
			return err
		})
		return part.Flat(entries), err
	}
	if op.key.Convert != nil && len(op.from.Keyed) > 0 {
		// New keys fall into any group. The highest floor keeps windows from firing twice.
		whole := snapshot.Keyed{Groups: 1, End: 1, Floors: []snapshot.Floor{{End: 1 << 32, Watermark: math.MinInt64}}}
		for _, part := range op.from.Keyed {
			whole.Firing = whole.Firing || part.Firing
			for _, floor := range part.Floors {
				whole.Floors[0].Watermark = max(whole.Floors[0].Watermark, floor.Watermark)
			}
		}
		whole, err := write(whole, op.from.Keyed...)
		return []snapshot.Keyed{whole}, err
	}
	parts := slices.Clone(op.from.Keyed)
	for i, part := range parts {
		var err error
		parts[i], err = write(part, part)
		if err != nil {
			return nil, err
		}
	}
	return parts, nil
}

// A rewriter converts the entries of one operator's keyed state.
type rewriter struct {
	operatorPlan
	// origins maps the hash of each converted key to the hash of the key that it came from.
	origins map[uint64]uint64
	buf     []byte
}

var errCollision = errors.New("two keys have become one, so the state of one would be lost")

func (r *rewriter) rewrite(raw, value []byte, groups int, put func(key, value []byte) error) error {
	old, err := snapshot.ParseKey(raw, r.from.Signature.States)
	if err != nil || r.keyed[old.State].target < 0 {
		return err
	}
	plan := r.keyed[old.State]
	now := snapshot.Key{State: plan.target, Time: old.Time}
	var errs [3]error
	now.Key, errs[0] = convert(r.key, old.Key)
	now.Suffix, errs[1] = convert(plan.entry, old.Suffix)
	value, errs[2] = convert(plan.value, value)
	err = errors.Join(errs[:]...)
	if err == nil && (r.key.Convert != nil && r.collides(now.Key, old.Key) ||
		plan.entry.Convert != nil && r.collides(now.Append(nil, 0), old.Suffix)) {
		err = errCollision
	}
	if err != nil {
		return restart.Permanent(fmt.Errorf("state %q: %w", r.to.States[plan.target].Owner(), err))
	}
	r.buf = now.Append(r.buf[:0], keygroup.Of(keygroup.Hash(now.Key), groups))
	return put(r.buf, value)
}

// collides reports whether another old key has been converted to the same new one.
func (r *rewriter) collides(now, old []byte) bool {
	hash, origin := xxh3.Hash(now), xxh3.Hash(old)
	before, seen := r.origins[hash]
	r.origins[hash] = origin
	return seen && before != origin
}
