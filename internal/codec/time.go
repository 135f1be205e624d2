package codec

import (
	"sync"
	"time"

	"github.com/weir/weir/internal/codec/wire"
)

func appendTime(dst []byte, t time.Time) []byte {
	loc := t.Location()
	if loc == time.UTC {
		return wire.AppendTimestamp(dst, t)
	}
	abbreviation, offset := t.Zone()
	name, hasRules := "Local", true
	if loc != time.Local {
		// The name alone does not tell: FixedZone("CET", 3600) must not come
		// back with the summer time of the zone called CET.
		start, end := t.ZoneBounds()
		name = loc.String()
		hasRules = name != abbreviation || !start.IsZero() || !end.IsZero()
	}
	dst = wire.AppendTimestamp(wire.AppendArrayLen(dst, 4), t)
	dst = wire.AppendInt(dst, int64(offset))
	dst = wire.AppendString(dst, name)
	return wire.AppendBool(dst, hasRules)
}

func (d *decoder) time(zones *zoneCache) (time.Time, error) {
	if !d.AtArray() {
		return d.Timestamp()
	}
	if err := d.Array(4); err != nil {
		return time.Time{}, err
	}
	t, err := d.Timestamp()
	if err != nil {
		return time.Time{}, err
	}
	offset, err := d.Int()
	if err != nil {
		return time.Time{}, err
	}
	name, err := d.Text()
	if err != nil {
		return time.Time{}, err
	}
	hasRules, err := d.Bool()
	if err != nil {
		return time.Time{}, err
	}
	z := zones.find(name, offset, hasRules)
	if z.rules != nil {
		local := t.In(z.rules)
		if _, here := local.Zone(); here == offset {
			return local, nil
		}
	}
	return t.In(z.fixed), nil
}

// maxZones is well above the number of real zones and their offsets. It keeps
// made-up names from growing a cache for ever.
const maxZones = 4096

// A zoneCache saves reading a zone's file for every time that is decoded.
type zoneCache struct {
	mu    sync.RWMutex
	zones map[zoneKey]zone
}

type zoneKey struct {
	name     string
	offset   int
	hasRules bool
}

type zone struct {
	rules *time.Location // nil if there are none, or none on this machine
	fixed *time.Location
}

func (c *zoneCache) find(name []byte, offset int, hasRules bool) zone {
	c.mu.RLock()
	z, ok := c.zones[zoneKey{string(name), offset, hasRules}]
	c.mu.RUnlock()
	if ok {
		return z
	}

	key := zoneKey{string(name), offset, hasRules}
	z.fixed = time.FixedZone(key.name, offset)
	if hasRules {
		if rules, err := time.LoadLocation(key.name); err == nil {
			z.rules = rules
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.zones == nil || len(c.zones) >= maxZones {
		c.zones = map[zoneKey]zone{}
	}
	c.zones[key] = z
	return z
}
