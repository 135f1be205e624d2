package input

import (
	"path"
	"slices"
	"strings"
)

// An archive is a folder with generations of a log that is kept elsewhere, as with
// logrotate's olddir. Such a generation tells the log's base name, but not its folder. So it
// refers to the log by a pattern: **/app.log for any log of that name, or **/web/**/app.log
// for those below a folder named web. Patterns are only compared, as keys beside names.

// foldersOf returns the names of the folders on the way to a file.
func foldersOf(name string) []string {
	parts := strings.Split(name, "/")
	return parts[:len(parts)-1]
}

// patternsOf returns the patterns that stand for a log, the widest first.
func patternsOf(log string) []string {
	base := path.Base(log)
	patterns := []string{"**/" + base}
	for _, folder := range foldersOf(log) {
		patterns = append(patterns, "**/"+folder+"/**/"+base)
	}
	return patterns
}

func (v *survey) groupByPattern() map[string][]*entry {
	byPattern := map[string][]*entry{}
	for _, e := range v.files {
		if e.role != wanted {
			continue
		}
		for _, pattern := range patternsOf(e.name) {
			byPattern[pattern] = append(byPattern[pattern], e)
		}
	}
	return byPattern
}

// narrowestPattern is for a log that is not in the folder of its generation. It returns the
// pattern that stands for the fewest files, so that archive/web/app.log.1 is taken for a
// copy of web/app.log and not of db/app.log.
func (v *survey) narrowestPattern(log string) string {
	byPattern := v.byPattern()
	patterns := patternsOf(log)
	narrowest := patterns[0]
	for _, pattern := range patterns[1:] {
		n := len(byPattern[pattern])
		if n > 0 && n < len(byPattern[narrowest]) {
			narrowest = pattern
		}
	}
	return narrowest
}

// filesAt returns the files that a name or a pattern stands for.
func (v *survey) filesAt(name string) []*entry {
	if strings.HasPrefix(name, "**/") {
		return v.byPattern()[name]
	}
	if e := v.byName[name]; e != nil {
		return []*entry{e}
	}
	return nil
}

// nearness is higher the likelier a file's folder is to be where a log's generations go.
// It decides between copies of logs that have the same name and start alike.
func nearness(log, name string) int {
	logFolders, folders := foldersOf(log), foldersOf(name)
	shared := 0
	for _, folder := range logFolders {
		if slices.Contains(folders, folder) {
			shared++
		}
	}
	if slices.Equal(logFolders, folders) {
		return shared + 1
	}
	return shared
}

// mayBeLive reports whether a file is named like app-2024-01-31.log, and is neither beside
// the log app.log nor just below it. Another program may well be writing to such a file.
func mayBeLive(name, log string) bool {
	dir := path.Dir(name)
	if dir == path.Dir(log) || path.Dir(dir) == path.Dir(log) {
		return false
	}
	stem, sameExtension := strings.CutSuffix(name, path.Ext(log))
	return sameExtension && !generationNumber.MatchString(stem)
}
