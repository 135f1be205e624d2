package nexmark

import (
	"github.com/weir/weir"
	"github.com/weir/weir/table"
)

// A Row is the hash of a row that a query has inserted into its result, or has retracted.
type Row struct {
	Hash      uint64
	Retracted bool
}

// A digest is the hash of a row's first columns.
type digest uint64

func hash(columns ...uint64) digest { return digest(0).and(columns...) }

func (d digest) and(columns ...uint64) digest {
	for _, c := range columns {
		d = digest(Mix(uint64(d) ^ c))
	}
	return d
}

// sample returns the number that stands for a string in a hash.
func sample(s string) uint64 {
	return uint64(len(s)) + uint64(s[0])<<16 + uint64(s[len(s)/2])<<24 + uint64(s[len(s)-1])<<32
}

func (d digest) andOffer(o offer) digest {
	return d.and(o.Auction, o.Bidder, o.Price, o.Time, sample(o.Extra))
}

func (d digest) andBid(b Bid) digest {
	return d.and(b.Auction, b.Bidder, b.Price, sample(b.Channel), sample(b.URL), b.Time, sample(b.Extra))
}

func (d digest) andBands(c banded) digest { return d.and(c.All, c.Low, c.Middle, c.High) }

// andAuction adds all columns but the id.
func (d digest) andAuction(a Auction) digest {
	return d.and(sample(a.Item), sample(a.Description), a.InitialBid, a.Reserve, a.Time, a.Expires, a.Seller, a.Category, sample(a.Extra))
}

// inserts returns the rows of a query that never retracts one.
func inserts[T any](s weir.Stream[T], columns func(T) digest) weir.Stream[Row] {
	return weir.Map(s, func(v T) Row { return Row{Hash: uint64(columns(v))} })
}

// updates returns the rows of a query that keeps a table current.
func updates[K comparable, V any](t table.Table[K, V], columns func(K, V) digest) weir.Stream[Row] {
	return weir.Map(t.Retractions(), func(c table.Change[K, V]) Row { return Row{uint64(columns(c.Key, c.Row)), c.Deleted} })
}
