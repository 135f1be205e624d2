package worker

import "time"

// maxWait bounds a task's sleep, so that it notices a change of the wall clock.
const maxWait = time.Hour

// setAlarm has the task interrupted at the given time, unless an earlier alarm is pending.
func (t *task) setAlarm(at, now time.Time) {
	if t.alarmAt.After(now) && !t.alarmAt.After(at) {
		return
	}
	t.alarmAt = at
	// The clock is read again, because a whole step may have passed since now.
	wait := at.Sub(t.Clock.Now())
	if t.alarm == nil {
		t.alarm = t.Clock.AfterFunc(wait, t.Interrupts.Interrupt)
	} else {
		t.alarm.Reset(wait)
	}
}

func (t *task) setAlarmMilli(at, now int64) {
	t.setAlarm(time.UnixMilli(min(at, now+maxWait.Milliseconds())), time.UnixMilli(now))
}
