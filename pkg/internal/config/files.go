package config

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// pollInterval is how often the files are looked at. Polling sees every kind of symlink swap,
// on every file system, which notifications do not.
const pollInterval = 200 * time.Millisecond

// Path is a configuration file, or a directory of them.
type Path struct {
	Name     string
	MaxBytes int64

	loaded listing
}

// listing is what can be known of the files without reading them.
type listing struct {
	names []string
	infos []fs.FileInfo
	err   error
}

// Load reads and parses the configuration.
func (p *Path) Load() (*Configuration, error) {
	for {
		p.loaded = p.list()
		files, err := p.read(p.loaded)
		// A directory that was swapped meanwhile would give some files of each version.
		if !p.list().equal(p.loaded) {
			time.Sleep(pollInterval)
			continue
		}
		if err != nil {
			return nil, err
		}
		return Parse(files, Options{MaxBytes: p.MaxBytes})
	}
}

// Watch calls changed with the result of each Load after the last, until ctx ends.
// It waits for the files to stand still, so as not to read one that is half written.
func (p *Path) Watch(ctx context.Context, changed func(*Configuration, error)) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for previous := p.loaded; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		current := p.list()
		if current.equal(previous) && !current.equal(p.loaded) {
			changed(p.Load())
		}
		previous = current
	}
}

func (p *Path) list() listing {
	names, err := p.fileNames()
	l := listing{names: names, err: err}
	for _, name := range names {
		info, err := os.Stat(name)
		if err != nil {
			return listing{err: err}
		}
		l.infos = append(l.infos, info)
	}
	return l
}

func (p *Path) fileNames() ([]string, error) {
	if info, err := os.Stat(p.Name); err != nil || !info.IsDir() {
		return []string{p.Name}, nil // The caller's own Stat reports it.
	}
	entries, err := os.ReadDir(p.Name)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		// Hidden files are those of editors, and of the kubelet's ConfigMap volumes.
		extension := strings.ToLower(filepath.Ext(entry.Name()))
		if !strings.HasPrefix(entry.Name(), ".") &&
			!entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, extension) {
			names = append(names, filepath.Join(p.Name, entry.Name()))
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s: the directory has no *.yaml, *.yml or *.json file", p.Name)
	}
	return names, nil
}

func (p *Path) read(l listing) ([]File, error) {
	if l.err != nil {
		return nil, l.err
	}
	var files []File
	left := p.MaxBytes
	for i, name := range l.names {
		if !l.infos[i].Mode().IsRegular() {
			return nil, fmt.Errorf("%s: not a regular file", name)
		}
		left -= l.infos[i].Size()
		if left < 0 {
			return nil, TooLargeError{name, p.MaxBytes}
		}
		content, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		directory, err := filepath.Abs(filepath.Dir(name))
		if err != nil {
			return nil, err
		}
		files = append(files, File{Name: name, Directory: directory, Content: content})
	}
	return files, nil
}

func (l listing) equal(other listing) bool {
	return fmt.Sprint(l.err) == fmt.Sprint(other.err) && slices.Equal(l.names, other.names) &&
		slices.EqualFunc(l.infos, other.infos, func(a, b fs.FileInfo) bool {
			return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
		})
}
