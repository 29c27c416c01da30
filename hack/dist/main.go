// Command dist packages a release: an archive of the command line for each platform, a krew manifest, the charts,
// and their checksums. Run it in the root of the repository.
package main

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

const program = "mirror-apiserver"

// release collects the files of one.
type release struct {
	// version is the server chart's, with a "v". commit is what the program's --version prints.
	version, commit string
	// url is where the files will be published.
	url   string
	files map[string][]byte
}

func main() {
	r := release{files: map[string][]byte{}}
	flag.StringVar(&r.commit, "version", "", "what the program's --version prints")
	flag.StringVar(&r.url, "url", "https://downloads.example.com", "where the archives will be published, for krew")
	platforms := flag.String("platforms", "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64", "what to build for")
	out := flag.String("out", "bin/dist", "the directory to write to")
	flag.Parse()
	if err := r.build(context.Background(), strings.Split(*platforms, ",")); err != nil {
		log.Fatal(err)
	}
	if err := r.write(*out); err != nil {
		log.Fatal(err)
	}
}

func (r *release) build(ctx context.Context, platforms []string) (err error) {
	if _, err = r.addChart("artifacts/agent-chart"); err != nil {
		return err
	}
	if r.version, err = r.addChart("artifacts/chart"); err != nil {
		return err
	}
	if regexp.MustCompile(`^v[\d.]+$`).MatchString(r.commit) && r.commit != r.version {
		return fmt.Errorf("the release is %s, but artifacts/chart/Chart.yaml has %s", r.commit, r.version)
	}
	manifest := newKrewManifest(r.version)
	for _, platform := range platforms {
		system, architecture, found := strings.Cut(platform, "/")
		if !found {
			return fmt.Errorf("the platform %q is not like linux/amd64", platform)
		}
		fmt.Printf("Building for %s; the first time takes a few minutes.\n", platform)
		name := fmt.Sprintf("%s_%s_%s_%s.tar.gz", program, r.version, system, architecture)
		if r.files[name], err = r.programArchive(ctx, system, architecture); err != nil {
			return err
		}
		manifest.add(system, architecture, strings.TrimSuffix(r.url, "/")+"/"+name, r.checksum(name))
	}
	r.files["mirror.yaml"], err = yaml.Marshal(manifest)
	return err
}

// addChart lays a chart out as "helm package" does, and returns its version.
func (r *release) addChart(dir string) (version string, err error) {
	text, err := os.ReadFile(filepath.Join(dir, "Chart.yaml"))
	if err != nil {
		return "", err
	}
	var chart struct{ Name, Version string }
	if err := yaml.Unmarshal(text, &chart); err != nil {
		return "", err
	}
	var members []member
	err = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			members = append(members, member{chart.Name + "/" + path, filepath.Join(dir, path), readable})
		}
		return err
	})
	if err == nil {
		r.files[chart.Name+"-"+chart.Version+".tgz"], err = archive(members)
	}
	return "v" + chart.Version, err
}

// programArchive has no link kubectl-mirror, since krew refuses links and makes that one itself.
func (r *release) programArchive(ctx context.Context, system, architecture string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "inputmirror-dist-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	build := exec.CommandContext(ctx, "go", "build", "-o", dir,
		"-ldflags=-s -w -X example.io/inputmirror/pkg/cli.linkedVersion="+r.commit, "./cmd/"+program)
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+architecture)
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building for %s/%s: %w\n%s", system, architecture, err, output)
	}
	return archive([]member{
		{program, filepath.Join(dir, program), executable},
		{"kubectl_complete-mirror", "hack/dist/kubectl_complete-mirror", executable},
	})
}

func (r *release) checksum(name string) string {
	return fmt.Sprintf("%x", sha256.Sum256(r.files[name]))
}

func (r *release) write(dir string) error {
	var checksums []byte
	for _, name := range slices.Sorted(maps.Keys(r.files)) {
		checksums = fmt.Appendf(checksums, "%s  %s\n", r.checksum(name), name)
	}
	r.files["checksums.txt"] = checksums
	if err := os.MkdirAll(dir, executable); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(r.files)) {
		if err := os.WriteFile(filepath.Join(dir, name), r.files[name], readable); err != nil {
			return err
		}
		fmt.Println("Wrote", filepath.Join(dir, name))
	}
	return nil
}
