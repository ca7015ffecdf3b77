package packages

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/splice/splice/internal/manifest"
	"github.com/splice/splice/internal/oci"
)

// A Registry pulls and pushes packages.
type Registry struct {
	oci.Options
	Cache Cache
}

// qualified refuses a name that Docker would look for on its Hub, and Crossplane 1 elsewhere.
func qualified(ref string) error {
	if host, _, found := strings.Cut(ref, "/"); !found || !strings.ContainsAny(host, ".:") {
		return fmt.Errorf("%q names no registry: write it as in registry.example.com/org/name:v1.0.0", ref)
	}
	return nil
}

// Digest returns the digest that ref gives or points to.
func (r Registry) Digest(ctx context.Context, ref string) (v1.Hash, error) {
	if err := qualified(ref); err != nil {
		return v1.Hash{}, err
	} else if _, digest, pinned := strings.Cut(ref, "@"); pinned {
		return v1.NewHash(digest)
	}
	return r.Options.Digest(ctx, ref)
}

// Tags lists those of a repository.
func (r Registry) Tags(ctx context.Context, source string) ([]string, error) {
	if err := qualified(source); err != nil {
		return nil, err
	}
	return r.Options.Tags(ctx, source)
}

// Fetch returns the package with a digest, from the cache or else from ref's repository.
func (r Registry) Fetch(ctx context.Context, ref string, digest v1.Hash) (*Package, error) {
	stream := r.Cache.Get(digest)
	if stream == nil {
		source, _ := Split(ref)
		image, err := r.Pull(ctx, source+"@"+digest.String())
		if err != nil {
			return nil, err
		}
		if stream, err = Stream(image); err != nil {
			return nil, fmt.Errorf("%s: %w", ref, err)
		}
		r.Cache.put(digest, stream)
	}
	return Parse(ref, stream)
}

// Open reads a package from a folder of its source, a file, or a registry. Only the last gives a digest.
func (r Registry) Open(ctx context.Context, source string) (p *Package, digest v1.Hash, err error) {
	switch info, statErr := os.Stat(source); {
	case statErr == nil && info.IsDir():
		p, err = ReadFolder(source, []string{"examples"})
	case statErr == nil || strings.HasSuffix(source, ".xpkg") || strings.HasPrefix(source, ".") || filepath.IsAbs(source):
		p, _, err = load(source)
	default:
		if digest, err = r.Digest(ctx, source); err == nil {
			p, err = r.Fetch(ctx, source, digest)
		}
	}
	return p, digest, err
}

func load(file string) (*Package, v1.Image, error) {
	image, err := oci.Load(file)
	if err != nil {
		return nil, nil, err
	}
	stream, err := Stream(image)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", file, err)
	}
	p, err := Parse(file, stream)
	return p, image, err
}

// A Build says what to pack.
type Build struct {
	// Root is the source's folder. Examples is a folder in it, and Ignore are patterns, to leave out.
	Root, Examples string
	Ignore         []string
	// One of these may name the image of the package's program.
	RuntimeImage, RuntimeTarball string
	// File is the one to write: by default NAME.xpkg in Root.
	File string
}

// Build checks a package's source, and returns the file that it has packed it into.
func (r Registry) Build(ctx context.Context, b Build, warnings io.Writer) (file string, _ error) {
	if inside, err := filepath.Rel(b.Root, b.Examples); err == nil && !strings.HasPrefix(inside, "..") {
		b.Examples = inside
	}
	p, err := ReadFolder(b.Root, append(b.Ignore, b.Examples))
	if err != nil {
		return "", err
	}
	var image v1.Image
	if b.RuntimeTarball != "" {
		image, err = oci.Load(b.RuntimeTarball)
	} else if b.RuntimeImage != "" {
		image, err = r.Pull(ctx, b.RuntimeImage)
	} else if p.Kind != Configuration {
		fmt.Fprintf(warnings, "warning: this %s has no program to run: pass --embed-runtime-image or --embed-runtime-image-tarball\n", p.Kind)
	}
	if err == nil {
		image, err = p.Image(image)
	}
	if err != nil {
		return "", err
	}
	file = cmp.Or(b.File, filepath.Join(b.Root, filepath.Base(p.Name)+".xpkg"))
	return file, oci.Save(file, "", image)
}

// Publish checks package files and pushes them to ref. Several, one for each platform, become an index.
func (r Registry) Publish(ctx context.Context, ref string, files []string) (v1.Hash, error) {
	if err := qualified(ref); err != nil {
		return v1.Hash{}, err
	}
	index, platforms := v1.ImageIndex(empty.Index), map[string]string{}
	for _, file := range files {
		_, image, err := load(file)
		if err == nil {
			image, err = annotate(image)
		}
		if err != nil {
			return v1.Hash{}, err
		} else if len(files) == 1 {
			return r.Push(ctx, ref, image)
		}
		config, err := image.ConfigFile()
		if err != nil {
			return v1.Hash{}, err
		}
		platform := &v1.Platform{OS: config.OS, Architecture: config.Architecture, Variant: config.Variant}
		if other, taken := platforms[platform.String()]; taken {
			return v1.Hash{}, fmt.Errorf("%s and %s are both for %s: give one file for each platform", other, file, platform)
		}
		platforms[platform.String()] = file
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return r.Push(ctx, ref, index)
}

// NewIndex answers Resolve's questions, each once. at says how to reach a reference, and under what name.
// Built-in functions are left out of the answers.
func NewIndex(ctx context.Context, at func(ref string) (Registry, string, error)) Index {
	tags, dependencies := map[string][]string{}, map[string][]Dependency{}
	return Index{
		Tags: func(source string) ([]string, error) {
			if known, asked := tags[source]; asked {
				return known, nil
			}
			r, ref, err := at(source)
			if err != nil {
				return nil, err
			}
			listed, err := r.Tags(ctx, ref)
			if err == nil {
				tags[source] = listed
			}
			return listed, err
		},
		Dependencies: func(node Node) ([]Dependency, error) {
			if known, asked := dependencies[node.Ref()]; asked {
				return known, nil
			}
			r, ref, err := at(node.Ref())
			if err != nil {
				return nil, err
			}
			digest, err := r.Digest(ctx, ref)
			if err != nil {
				return nil, err
			}
			p, err := r.Fetch(ctx, ref, digest)
			if err != nil {
				return nil, err
			} else if p.Kind != node.Kind {
				return nil, fmt.Errorf("%s is wanted as a %s, but is a %s", ref, node.Kind, p.Kind)
			}
			dependencies[node.Ref()] = Pulled(p.Dependencies)
			return dependencies[node.Ref()], nil
		},
	}
}

// Pulled returns the dependencies that are not built in.
func Pulled(dependencies []Dependency) (pulled []Dependency) {
	for _, d := range dependencies {
		if !d.BuiltIn() {
			pulled = append(pulled, d)
		}
	}
	return pulled
}

// A Cache is a folder that holds each package.yaml by its image's digest. One that is "",
// or cannot be written, holds nothing. What has not been used for a month is dropped.
type Cache string

// UserCache is in the user's cache folder.
func UserCache() Cache {
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return Cache(filepath.Join(dir, "splice", "packages"))
}

const cacheSuffix = ".package.gz"

// Get returns nil for what is missing or damaged.
func (c Cache) Get(digest v1.Hash) []byte {
	path := filepath.Join(string(c), digest.Hex+cacheSuffix)
	packed, err := os.ReadFile(path)
	if c == "" || err != nil {
		return nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil
	}
	stream, err := io.ReadAll(io.LimitReader(reader, manifest.MaxFileSize+1))
	if err != nil {
		return nil
	}
	_ = os.Chtimes(path, time.Time{}, time.Now())
	return stream
}

func (c Cache) put(digest v1.Hash, stream []byte) {
	if c == "" || os.MkdirAll(string(c), 0o700) != nil {
		return
	}
	entries, _ := os.ReadDir(string(c))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasSuffix(entry.Name(), cacheSuffix) && time.Since(info.ModTime()) > 30*24*time.Hour {
			_ = os.Remove(filepath.Join(string(c), entry.Name()))
		}
	}
	file, err := os.CreateTemp(string(c), "*"+cacheSuffix)
	if err != nil {
		return
	}
	defer os.Remove(file.Name())
	writer := gzip.NewWriter(file)
	if _, err := writer.Write(stream); errors.Join(err, writer.Close(), file.Close()) == nil {
		_ = os.Rename(file.Name(), filepath.Join(string(c), digest.Hex+cacheSuffix))
	}
}
