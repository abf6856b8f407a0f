// Package input reads the files that people give to Kerf: its configuration,
// HAMi's manifests, and snapshots of a cluster. The time and memory that it
// takes grow only in proportion to a file's size, whatever the file holds.
package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MiB is the unit of limits.
const MiB = 1 << 20

// Limit is the largest file that a reader takes.
type Limit struct {
	// Bytes is the limit for any file but those that JSONBytes covers.
	Bytes int64
	// JSONBytes, if set, is a higher limit for JSON, which is cheaper to read than YAML.
	JSONBytes int64
	// Remedy says what to do about a larger file.
	Remedy string
}

func (l Limit) exceeded(limit int64) error {
	return fmt.Errorf("the file is over %d MiB; %s", limit/MiB, l.Remedy)
}

var errNotText = errors.New("the file is not UTF-8 text; check that it is the right one, and save it as UTF-8")

// Read returns a file's text, without byte order marks and with a line feed at
// the end of each line. It stops reading as soon as the file is known to be too large.
func Read(file io.Reader, limit Limit) ([]byte, error) {
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	// The text is read in chunks. One growing buffer would take several times the limit before an endless pipe is refused.
	var chunks [][]byte
	var size int64
	allowed := limit.Bytes
	fileSize := sizeOnDisk(file)
	for {
		chunk, err := io.ReadAll(io.LimitReader(decoded, MiB))
		if err != nil {
			return nil, err
		}
		if len(chunk) == 0 {
			break
		}
		if size == 0 && StartsLikeJSON(chunk) {
			allowed = max(limit.Bytes, limit.JSONBytes)
		}
		size += int64(len(chunk))
		if max(size, fileSize) > allowed {
			return nil, limit.exceeded(allowed)
		}
		if bytes.IndexByte(chunk, 0) >= 0 {
			return nil, errNotText
		}
		chunks = append(chunks, chunk)
	}
	text := bytes.Join(chunks, nil)
	if !utf8.Valid(text) {
		return nil, errNotText
	}
	text = replace(text, "\r\n", "\n")
	text = replace(text, "\r", "\n")
	// Files that were joined with cat each bring their own byte order mark.
	return replace(text, "\n\ufeff", "\n"), nil
}

// StartsLikeJSON reports whether text begins as a JSON object does. YAML in flow style can begin so too.
func StartsLikeJSON(text []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(text), []byte("{"))
}

// sizeOnDisk returns the size of a regular file, and 0 for anything else.
func sizeOnDisk(reader io.Reader) int64 {
	if file, ok := reader.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return info.Size()
		}
	}
	return 0
}

// replace is bytes.ReplaceAll, but makes no copy of a text that it would not change.
func replace(text []byte, old, replacement string) []byte {
	if !bytes.Contains(text, []byte(old)) {
		return text
	}
	return bytes.ReplaceAll(text, []byte(old), []byte(replacement))
}
