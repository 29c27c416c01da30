package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Path is a configuration file, or a directory of them.
type Path struct {
	Name     string
	MaxBytes int64
	// Namespace is for LoadWithManifests.
	Namespace string
}

// FileNames returns the names of the files, which need not exist.
func (p *Path) FileNames() ([]string, error) {
	if info, err := os.Stat(p.Name); err != nil || !info.IsDir() {
		return []string{p.Name}, nil // ReadFile reports it.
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

// ReadFile reads one of the files.
func (p *Path) ReadFile(name string) (File, error) {
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return File{}, err
	case !info.Mode().IsRegular():
		return File{}, fmt.Errorf("%s: not a regular file", name)
	case info.Size() > p.MaxBytes:
		return File{}, TooLargeError{name, p.MaxBytes}
	}
	directory, err := filepath.Abs(filepath.Dir(name))
	if err != nil {
		return File{}, err
	}
	content, err := os.ReadFile(name)
	return File{Name: name, Directory: directory, Content: content}, err
}

func (p *Path) readAll() (files []File, err error) {
	names, err := p.FileNames()
	left := p.MaxBytes
	for _, name := range names {
		file, err := p.ReadFile(name)
		if err != nil {
			return nil, err
		}
		left -= int64(len(file.Content))
		if left < 0 {
			return nil, TooLargeError{name, p.MaxBytes}
		}
		files = append(files, file)
	}
	return files, err
}

// Load reads the files, and checks them as a whole.
func (p *Path) Load() (*Configuration, error) {
	files, err := p.readAll()
	if err != nil {
		return nil, err
	}
	return Parse(files, Options{MaxBytes: p.MaxBytes})
}
