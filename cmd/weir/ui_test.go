package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/control/api"
	"github.com/weir/weir/savepoint"
)

func TestLookupsAreBounded(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	const items = 20_000
	editor, path := savepoint.New("job"), filepath.Join(t.TempDir(), "savepoint")
	defer editor.Close()
	set, err := savepoint.State[int, int]{Operator: "op", Name: "items"}.Lists(t.Context(), editor)
	must(err)
	must(set(1, make([]int, 3)))
	must(set(2, make([]int, items)))
	must(editor.Save(t.Context(), path))
	s, err := savepoint.Open(t.Context(), path)
	must(err)

	ask := func(key string) (code int, found api.Entries) {
		w := httptest.NewRecorder()
		body := strings.NewReader(`{"operator":"op","key":"` + key + `"}`)
		savepointAPI(s, savepoint.Report{}).ServeHTTP(w, httptest.NewRequest(http.MethodPost, api.LookupPath, body))
		must(json.Unmarshal(w.Body.Bytes(), &found))
		return w.Code, found
	}
	if _, found := ask("1"); len(found.Entries) != 3 || found.Truncated {
		t.Errorf("a small key: got %+v", found)
	}
	if _, found := ask("2"); len(found.Entries) == 0 || len(found.Entries) >= items || !found.Truncated {
		t.Errorf("a large key: got %d entries, truncated: %v", len(found.Entries), found.Truncated)
	}
	if code, _ := ask("one"); code != http.StatusUnprocessableEntity {
		t.Errorf("a key of another type: got %d", code)
	}
}
