// Package settings defines the restore settings, which users know as savepoint.RestoreSettings and
// weir.Restore. It stands apart so that a job does not link the tools of package savepoint, which
// bring Pebble with them.
package settings

import "errors"

// Restore says what a job starts from, and what it may leave behind. The zero value resumes the
// newest checkpoint, and refuses to drop state. Every start of a job, every dry run and
// savepoint.Install go by it.
type Restore struct {
	// Path names a savepoint's folder, or a retained checkpoint's file in a checkpoints
	// folder, by path or URL. The job copies it into its first checkpoint, never changes
	// it, and does not need it afterwards. If the job's own folder has newer
	// checkpoints that descend from it, the job resumes those, so the setting can
	// stay. If it has others, the start is refused.
	Path string
	// Rewind goes back to Path in spite of newer checkpoints, so the output since
	// then is repeated. It does so once: the next start with the same settings
	// resumes what came after.
	Rewind bool
	// AllowNonRestoredState drops the state of operators and states that the job no
	// longer has, and the fields that a struct has lost while gaining others. It also
	// applies without a Path.
	AllowNonRestoredState bool
}

// Validate reports settings that contradict each other.
func (r Restore) Validate() error {
	if r.Rewind && r.Path == "" {
		return errors.New("there is nothing to rewind to: Config.Restore has no Path")
	}
	return nil
}
