package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"time"
)

const readable, executable = 0o644, 0o755

// member is a file of an archive.
type member struct {
	name, source string
	mode         int64
}

// archive returns a tar.gz with no owners or times of this machine, so that equal files give equal bytes.
func archive(members []member) ([]byte, error) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	writer := tar.NewWriter(compressor)
	for _, m := range members {
		content, err := os.ReadFile(m.source)
		if err != nil {
			return nil, err
		}
		modified := time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC) // GNU tar warns of the time 0.
		header := &tar.Header{Name: m.name, Mode: m.mode, Size: int64(len(content)), ModTime: modified}
		if err := writer.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(content); err != nil {
			return nil, err
		}
	}
	err := errors.Join(writer.Close(), compressor.Close())
	return packed.Bytes(), err
}
