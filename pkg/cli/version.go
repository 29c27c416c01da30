package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// linkedVersion is set by the linker in builds from the Makefile.
var linkedVersion string

func currentVersion() string {
	recorded := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		recorded = info.Main.Version
	}
	version := chooseVersion(linkedVersion, recorded)
	return fmt.Sprintf("%s (%s, %s/%s)", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// chooseVersion falls back on what Go recorded: a tag or a commit, unless the source had no version control.
func chooseVersion(linked, recorded string) string {
	switch {
	case linked != "":
		return linked
	case recorded != "" && recorded != "(devel)":
		return recorded
	default:
		return "unknown"
	}
}
