package inputs

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/definition"
)

const (
	// filePoll is how often the files are looked at. Polling sees every kind of symlink swap,
	// on every file system, which notifications do not.
	filePoll = 200 * time.Millisecond
	// maxUnsteadyPolls is how long a file that keeps changing may hold up the others.
	maxUnsteadyPolls = 5
)

// fileSource reads the configuration from a file or a directory.
type fileSource struct {
	path config.Path
	// loaded is the directory as of the texts.
	loaded directory
	texts  map[string]*unitText
}

// directory is what can be known of the files without reading them.
type directory struct {
	// infos has nil for a file that cannot be found.
	infos map[string]fs.FileInfo
	err   error
}

func (s *fileSource) stat() directory {
	names, err := s.path.FileNames()
	d := directory{infos: map[string]fs.FileInfo{}, err: err}
	for _, name := range names {
		d.infos[name], _ = os.Stat(name) // Reading the file reports the error.
	}
	return d
}

func (d directory) equal(other directory) bool {
	return fmt.Sprint(d.err) == fmt.Sprint(other.err) && maps.EqualFunc(d.infos, other.infos, isSameFile)
}

func isSameFile(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}

// start reads the files, and fails unless they are good as a whole.
func (s *fileSource) start() (listing, error) {
	for {
		current := s.stat()
		s.loaded, s.texts = directory{}, nil
		result := s.read(current, current)
		whole, err := s.path.Load()
		// A directory that was swapped meanwhile would give some files of each version.
		if !s.stat().equal(current) {
			time.Sleep(filePoll)
			continue
		}
		if err == nil && len(result.texts) == 1 {
			result.texts[0].compile = func() (*definition.Unit, error) { return definition.NewUnit(whole), nil }
		}
		return result, err
	}
}

// watch calls changed after each change, until ctx ends. It waits for the files to stand still, so as not to read
// one that is half written, or only a part of a directory that is being swapped.
func (s *fileSource) watch(ctx context.Context, changed func(listing)) {
	ticker := time.NewTicker(filePoll)
	defer ticker.Stop()
	for previous, unsteadyPolls := s.loaded, 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		current := s.stat()
		switch {
		case current.equal(s.loaded):
			unsteadyPolls = 0
		case current.equal(previous) || unsteadyPolls >= maxUnsteadyPolls:
			unsteadyPolls = 0
			changed(s.read(current, previous))
		default:
			unsteadyPolls++
		}
		previous = current
	}
}

// read reads the files that have changed, and that were the same at the previous look.
func (s *fileSource) read(current, previous directory) listing {
	loaded, texts := directory{infos: map[string]fs.FileInfo{}, err: current.err}, map[string]*unitText{}
	for name, info := range current.infos {
		known := s.texts[name]
		switch {
		case (known == nil || !isSameFile(info, s.loaded.infos[name])) && isSameFile(info, previous.infos[name]):
			loaded.infos[name], texts[name] = info, s.textOf(name, info)
		case known != nil:
			loaded.infos[name], texts[name] = s.loaded.infos[name], known
		}
	}
	s.loaded, s.texts = loaded, texts
	return listing{texts: slices.Collect(maps.Values(texts)), err: current.err}
}

// textOf leaves the reading to the compiler, so that files which are too large together are never held.
func (s *fileSource) textOf(name string, info fs.FileInfo) *unitText {
	text := &unitText{name: name, compile: func() (*definition.Unit, error) {
		file, err := s.path.ReadFile(name)
		if err != nil {
			return nil, err
		}
		if after, _ := os.Stat(name); !isSameFile(info, after) {
			return nil, fmt.Errorf("%s: the file changed while it was read", name) // The next poll reads it again.
		}
		return definition.Compile([]config.File{file}, s.path.MaxBytes)
	}}
	if info != nil {
		text.modified, text.size = info.ModTime().UnixNano(), info.Size()
	}
	return text
}
