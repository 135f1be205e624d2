package snapshot

import (
	"io/fs"
	"strings"
)

// An Artifact is a file or a folder that the job carries to its workers.
type Artifact struct {
	Name   string
	Folder bool
	// Files has one entry unless the artifact is a folder.
	Files []ArtifactFile
}

// An ArtifactFile is one file of an artifact.
type ArtifactFile struct {
	// Path is slash-separated, and leads from the artifact's folder.
	Path       string
	Executable bool `json:",omitempty"`
	// Blob is the stored contents. Its name is their SHA-256.
	Blob File
}

const blobSuffix = ".blob"

// BlobPath names the blob with the given hash, as uploaded for a checkpoint.
func BlobPath(id ID, hash string) string { return DataPath(id, hash+blobSuffix) }

// IsBlob reports whether a stored object is a blob, or the temporary file of one.
func IsBlob(name string) bool { return strings.Contains(name, blobSuffix) }

func (a Artifact) validate() error {
	if !a.Folder && len(a.Files) != 1 {
		return damaged("artifact %q is one file, but has %d", a.Name, len(a.Files))
	}
	for _, f := range a.Files {
		if !fs.ValidPath(f.Path) {
			return damaged("it names %q, which is outside its folder", f.Path)
		}
	}
	return nil
}
