package worker

import "time"

// forever is the longest wait, so that a change of the wall clock is noticed.
const forever = time.Hour

// setAlarm has the task interrupted at the given time, if not earlier.
func (t *task) setAlarm(at, now time.Time) {
	if t.alarmAt.After(now) && !t.alarmAt.After(at) {
		return
	}
	t.alarmAt = at
	// now may be as old as a whole step.
	wait := at.Sub(t.Clock.Now())
	if t.alarm == nil {
		t.alarm = t.Clock.AfterFunc(wait, t.Interrupts.Interrupt)
	} else {
		t.alarm.Reset(wait)
	}
}

func (t *task) setAlarmMilli(at, now int64) {
	t.setAlarm(time.UnixMilli(min(at, now+forever.Milliseconds())), time.UnixMilli(now))
}
