package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/graph"
	"github.com/weir/weir/internal/control/plan"
)

func planText(p plan.Plan) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s: %s layer\n", printable(p.Job), p.Layer)
	for _, line := range planDetails(p) {
		b.WriteString(line + "\n")
	}
	for _, s := range sectionsOf(p) {
		indent := ""
		b.WriteString("\n")
		if s.title != "" {
			indent = "  "
			b.WriteString(s.title + "\n")
		}
		for _, n := range s.nodes {
			fmt.Fprintf(&b, "%s%s\n", indent, nodeTitle(n))
			for _, line := range nodeDetails(n) {
				fmt.Fprintf(&b, "%s    %s\n", indent, line)
			}
			for _, in := range n.Inputs {
				from := nodeTitle(p.Nodes[in.From])
				if first := p.Nodes[in.From]; in.Count > 1 {
					from = fmt.Sprintf("%s [%d-%d]", printable(first.Name), *first.Subtask, *first.Subtask+in.Count-1)
				}
				fmt.Fprintf(&b, "%s    from %s: %s\n", indent, from, inputLabel(in))
			}
			if n.FeedsBackTo != nil {
				fmt.Fprintf(&b, "%s    back to %s: %s\n", indent, nodeTitle(p.Nodes[*n.FeedsBackTo]), backLabel(n))
			}
		}
	}
	return b.String()
}

func planJSON(p plan.Plan) string {
	var b strings.Builder
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	e.SetIndent("", "  ")
	_ = e.Encode(p) // Neither these types nor this writer can fail.
	return b.String()
}

func planDot(p plan.Plan) string {
	var b strings.Builder
	fmt.Fprintf(&b, "digraph %s {\n\trankdir=LR\n\tnode [shape=box]\n", dotString(printable(p.Job)))
	if lines := planDetails(p); len(lines) > 0 {
		fmt.Fprintf(&b, "\tlabel=%s\n", dotString(lines...))
	}
	for i, s := range sectionsOf(p) {
		indent := "\t"
		if s.title != "" {
			indent = "\t\t"
			fmt.Fprintf(&b, "\tsubgraph cluster_%d {\n\t\tlabel=%s\n", i, dotString(s.title))
		}
		for _, n := range s.nodes {
			fmt.Fprintf(&b, "%sn%d [label=%s]\n", indent, n.ID, dotString(append([]string{nodeTitle(n)}, nodeDetails(n)...)...))
		}
		if s.title != "" {
			b.WriteString("\t}\n")
		}
	}
	// Several producers meet in a point, in place of an edge for every pair.
	drawn := map[string]bool{}
	for _, n := range p.Nodes {
		if n.FeedsBackTo != nil {
			fmt.Fprintf(&b, "\tn%d -> n%d [label=%s style=dashed constraint=false]\n", n.ID, *n.FeedsBackTo, dotString(backLabel(n)))
		}
		for _, in := range n.Inputs {
			from := fmt.Sprintf("n%d", in.From)
			if in.Count > 1 {
				from = fmt.Sprintf("set%d_%d", *in.DataSet, in.From)
			}
			if in.Count > 1 && !drawn[from] {
				drawn[from] = true
				fmt.Fprintf(&b, "\t%s [shape=point]\n", from)
				for i := range in.Count {
					fmt.Fprintf(&b, "\tn%d -> %s [arrowhead=none]\n", in.From+i, from)
				}
			}
			fmt.Fprintf(&b, "\t%s -> n%d [label=%s]\n", from, n.ID, dotString(inputLabel(in)))
		}
	}
	b.WriteString("}\n")
	return b.String()
}

func planDetails(p plan.Plan) (lines []string) {
	if p.ID != "" {
		lines = append(lines, "id "+printable(p.ID))
	}
	if p.Staged {
		lines = append(lines, "staged, "+p.Schedule.String())
	}
	return appendList(appendList(lines, "parameters", p.Parameters), "artifacts", p.Artifacts)
}

func appendList(lines []string, label string, names []string) []string {
	if len(names) == 0 {
		return lines
	}
	return append(lines, label+" "+printable(strings.Join(names, ", ")))
}

func backLabel(n plan.Node) string {
	if n.LoopTimeout != "" {
		return "feedback, timeout " + n.LoopTimeout
	}
	return "feedback"
}

func nodeTitle(n plan.Node) string {
	if n.Subtask != nil {
		return fmt.Sprintf("%s [%d]", printable(n.Name), *n.Subtask)
	}
	return printable(n.Name)
}

func nodeDetails(n plan.Node) (lines []string) {
	if n.Region != nil {
		lines = append(lines, fmt.Sprintf("region %d", *n.Region))
	}
	if n.Stage != nil {
		lines = append(lines, fmt.Sprintf("stage %d", *n.Stage))
	}
	if n.StateMemory > 0 {
		lines = append(lines, "state memory "+humanize.IBytes(uint64(n.StateMemory)))
	}
	if n.Subtask != nil {
		return lines // Its other settings are those of its chain.
	}
	if n.Description != "" {
		lines = append(lines, printable(n.Description))
	}
	lines = append(lines, fmt.Sprintf("parallelism %d (max %d), group %s", n.Parallelism, n.MaxParallelism, printable(n.SlotSharingGroup)))
	if n.Chaining != "" {
		lines = append(lines, "chaining "+n.Chaining)
	}
	if n.CoLocationGroup != "" {
		lines = append(lines, "co-located in "+printable(n.CoLocationGroup))
	}
	if n.PreferredResources != (plan.Resources{}) {
		lines = append(lines, fmt.Sprintf("needs %v, prefers %v", graph.Resources(n.MinResources), graph.Resources(n.PreferredResources)))
	}
	if n.MemoryWeight > 1 {
		lines = append(lines, fmt.Sprintf("memory weight %d", n.MemoryWeight))
	}
	if n.InputConstraint != "" {
		lines = append(lines, "input constraint "+n.InputConstraint)
	}
	return appendList(appendList(lines, "state", n.States), "queryable", n.Queryable)
}

func inputLabel(in plan.Input) string {
	parts := []string{in.Partitioner.String()}
	if in.Pattern != "" {
		parts = append(parts, in.Pattern)
	}
	if in.Blocking {
		parts = append(parts, "blocking")
	}
	if in.SideOutput != "" {
		parts = append(parts, "side output "+printable(in.SideOutput))
	}
	if len(in.Select) > 0 {
		parts = append(parts, "select "+printable(strings.Join(in.Select, "|")))
	}
	if in.Input > 1 {
		parts = append(parts, fmt.Sprintf("input %d", in.Input))
	}
	return strings.Join(parts, ", ")
}

// printable quotes a name that would break a line or steer a terminal.
func printable(name string) string {
	if !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(name)
	}
	return name
}

// Graphviz expands backslashes and HTML entities, even within quotes.
var dotEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;", "\n", `\n`)

func dotString(lines ...string) string {
	return `"` + dotEscapes.Replace(strings.Join(lines, "\n")) + `"`
}

// A section is the nodes of one slot or, without a title, all of them.
type section struct {
	title string
	nodes []plan.Node
}

func sectionsOf(p plan.Plan) (sections []section) {
	if p.Nodes[0].Slot == nil {
		return []section{{nodes: p.Nodes}}
	}
	nodes := slices.Clone(p.Nodes)
	slices.SortStableFunc(nodes, func(a, b plan.Node) int {
		return cmp.Or(cmp.Compare(a.Worker, b.Worker), *a.Slot-*b.Slot, cmp.Compare(a.SlotSharingGroup, b.SlotSharingGroup), stageOf(a)-stageOf(b))
	})
	for _, n := range nodes {
		title := fmt.Sprintf("worker %s, slot %d (group %s)", printable(n.Worker), *n.Slot, printable(n.SlotSharingGroup))
		if len(sections) == 0 || sections[len(sections)-1].title != title {
			sections = append(sections, section{title: title})
		}
		last := &sections[len(sections)-1]
		last.nodes = append(last.nodes, n)
	}
	return sections
}

func stageOf(n plan.Node) int {
	if n.Stage == nil {
		return 0
	}
	return *n.Stage
}
