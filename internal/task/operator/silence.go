package operator

// This file has what becomes of a split's time while it has no records.

// maxGrace bounds how long producers get to send what they have held back during an outage, in
// milliseconds. Their clients reconnect within seconds.
const maxGrace = 60_000

// LagWatermark returns the watermark of input that had all been read at a time of the wall clock.
func LagWatermark(caughtUp, maxLag int64) int64 { return Plus(caughtUp, -maxLag-1) }

// countSilence takes a turn without a record. The split may turn idle, or follow the wall clock.
func (s *Source) countSilence(sp *split, now int64) {
	t := s.turn
	if t.stalled {
		sp.quiet = 0
		sp.provenSince = NoTime
		s.setIdle(sp, false)
		return
	}
	// Only time spent waiting for this split counts towards idleness, not
	// time for which the task was held up.
	sp.quiet += min(sp.wait, now-sp.polledAt)
	silent := sp.quiet
	if t.caughtUp != NoTime {
		silent -= now - t.caughtUp
		s.followClock(sp, t.caughtUp)
	}
	if after := s.spec.Time.IdleAfter; after > 0 && silent >= after {
		s.setIdle(sp, true)
	}
}

// followClock raises the watermark of a split whose reader had read everything at caughtUp.
func (s *Source) followClock(sp *split, caughtUp int64) {
	maxLag := s.spec.Time.MaxLag
	if maxLag == 0 {
		return
	}
	if sp.provenSince == NoTime {
		sp.provenSince = caughtUp
	}
	// A server that was away from the reader has probably been away from the producers too. Their
	// records then lag by the whole outage, and arrive just after its end.
	if caughtUp-sp.provenSince < min(maxLag, maxGrace) {
		return
	}
	if watermark := LagWatermark(caughtUp, maxLag); watermark > sp.Watermark {
		sp.Watermark = watermark
		sp.changed = true
		s.setIdle(sp, sp.idle)
	}
}

// setIdle also brings the split's place among the active ones up to date.
func (s *Source) setIdle(sp *split, idle bool) {
	sp.changed = sp.changed || sp.idle != idle
	sp.idle = idle
	if idle {
		s.active.Remove(&sp.mark)
	} else {
		s.active.Set(&sp.mark, sp.Watermark)
	}
}
