package layout

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
)

// mayExposeInternal has the exported names that may have an internal type, with the reason.
var mayExposeInternal = map[string]string{
	"codec.Custom":    opaqueAlias,
	"codec.Migration": opaqueAlias,
	"file.Position":   storedFields,
	"file.Txn":        storedFields,
}

const (
	opaqueAlias  = "it is an alias of a value that users only pass on, and that the engine must look into"
	storedFields = "checkpoints store only exported fields, and its doc comment says that they are no API"
)

func isInternal(path string) bool {
	return strings.HasPrefix(path, module) && slices.Contains(strings.Split(path, "/"), "internal")
}

// publicPackages returns the packages that users can import, as the compiler sees them.
func publicPackages(t *testing.T) (packages []*types.Package) {
	t.Helper()
	paths := goList(t, "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, module+"/...")
	paths = slices.DeleteFunc(paths, isInternal)
	exportFiles := map[string]string{}
	for _, line := range goList(t, append([]string{"-export", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)...) {
		path, file, _ := strings.Cut(line, " ")
		exportFiles[path] = file
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exportFiles[path])
	})
	for _, path := range paths {
		pkg, err := compiled.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		packages = append(packages, pkg)
	}
	return packages
}

// An exposure collects the internal types that a user meets through one exported name.
type exposure struct {
	internal []string
	seen     map[*types.TypeName]bool
}

func exposedBy(obj types.Object) []string {
	e := &exposure{seen: map[*types.TypeName]bool{}}
	if _, ok := obj.(*types.TypeName); ok {
		e.definition(obj.Type())
	} else {
		e.use(obj.Type())
	}
	return e.internal
}

// definition visits what a named type or an alias shows of itself.
func (e *exposure) definition(t types.Type) {
	switch t := t.(type) {
	case *types.Alias:
		e.constraints(t.TypeParams())
		e.use(t.Rhs())
	case *types.Named:
		e.constraints(t.TypeParams())
		e.use(t.Underlying())
		for m := range t.Methods() {
			e.member(m)
		}
	}
}

func (e *exposure) constraints(params *types.TypeParamList) {
	for p := range params.TypeParams() {
		e.use(p.Constraint())
	}
}

func (e *exposure) member(obj types.Object) {
	if obj.Exported() {
		e.use(obj.Type())
	}
}

// named is a named type or an alias.
type named interface {
	types.Type
	Obj() *types.TypeName
	TypeArgs() *types.TypeList
}

// use visits a type where a declaration mentions it.
func (e *exposure) use(t types.Type) {
	switch t := t.(type) {
	case named:
		e.useNamed(t)
	case *types.Map:
		e.use(t.Key())
		e.use(t.Elem())
	case interface{ Elem() types.Type }:
		e.use(t.Elem())
	case *types.Signature:
		e.constraints(t.TypeParams())
		e.use(t.Params())
		e.use(t.Results())
	case *types.Tuple:
		for v := range t.Variables() {
			e.use(v.Type())
		}
	case *types.Struct:
		for f := range t.Fields() {
			if f.Exported() || f.Embedded() {
				e.use(f.Type())
			}
		}
	case *types.Interface:
		for embedded := range t.EmbeddedTypes() {
			e.use(embedded)
		}
		for m := range t.ExplicitMethods() {
			e.member(m)
		}
	case *types.Union:
		for term := range t.Terms() {
			e.use(term.Type())
		}
	}
}

func (e *exposure) useNamed(t named) {
	for arg := range t.TypeArgs().Types() {
		e.use(arg)
	}
	name := t.Obj()
	if name.Pkg() == nil || e.seen[name] {
		return
	}
	e.seen[name] = true
	if path := name.Pkg().Path(); isInternal(path) {
		e.internal = append(e.internal, path+"."+name.Name())
	} else if !name.Exported() {
		// An exported type is checked under its own name, but this one only here.
		e.definition(t)
	}
}

// A user can neither name an internal type nor read its documentation, and it could not change
// without breaking them.
func TestNoExportedNameHasAnInternalType(t *testing.T) {
	exposing := map[string]bool{}
	for _, pkg := range publicPackages(t) {
		for _, name := range pkg.Scope().Names() {
			if !token.IsExported(name) {
				continue
			}
			internal := exposedBy(pkg.Scope().Lookup(name))
			if len(internal) == 0 {
				continue
			}
			qualified := pkg.Name() + "." + name
			exposing[qualified] = true
			if mayExposeInternal[qualified] == "" {
				t.Errorf("%s exposes %s", qualified, strings.Join(internal, ", "))
			}
		}
	}
	for name := range mayExposeInternal {
		if !exposing[name] {
			t.Errorf("%s exposes no internal type, so it needs no exception", name)
		}
	}
}
