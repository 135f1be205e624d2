package nexmark

import (
	"cmp"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/table"
)

// A Query adds its operators to a stream of events that has event time.
type Query func(weir.Stream[Event]) weir.Stream[Row]

// Queries has each query by its name.
var Queries = map[string]Query{
	"q1": q1, "q2": q2, "q3": q3, "q4": q4, "q5": q5, "q7": q7, "q8": q8, "q9": q9,
	"q11": q11, "q15": q15, "q17": q17, "q18": q18, "q19": q19, "q20": q20,
}

// bids returns the columns that a query needs of each bid.
func bids[T any](events weir.Stream[Event], columns func(Bid) T) weir.Stream[T] {
	return weir.FlatMap(events, func(e Event, emit func(T)) error {
		if e.Person == nil && e.Auction == nil {
			emit(columns(e.Bid))
		}
		return nil
	})
}

func auctions(events weir.Stream[Event]) weir.Stream[Auction] {
	return weir.FlatMap(events, func(e Event, emit func(Auction)) error {
		if e.Auction != nil {
			emit(*e.Auction)
		}
		return nil
	})
}

func persons(events weir.Stream[Event]) weir.Stream[Person] {
	return weir.FlatMap(events, func(e Event, emit func(Person)) error {
		if e.Person != nil {
			emit(*e.Person)
		}
		return nil
	})
}

func itself[T any](v T) T { return v }

// An offer is a bid without its channel and URL.
type offer struct {
	Auction, Bidder, Price, Time uint64
	Extra                        string
}

func offerOf(b Bid) offer { return offer{b.Auction, b.Bidder, b.Price, b.Time, b.Extra} }

// A quote is the numbers of a bid.
type quote struct{ Auction, Bidder, Price, Time uint64 }

func quoteOf(b Bid) quote { return quote{b.Auction, b.Bidder, b.Price, b.Time} }

func millis(t time.Time) uint64 { return uint64(t.UnixMilli()) }

func count[K comparable, T any](w weir.Windowed[K, T]) weir.Stream[weir.Result[K, uint64]] {
	return weir.Aggregate(w, "count", func(n uint64, _ T) uint64 { return n + 1 }, func(a, b uint64) uint64 { return a + b })
}

// highest returns all records of each window that have its highest value of by.
func highest[K comparable, T any](w weir.Windowed[K, T], by func(T) uint64) weir.Stream[T] {
	leaders := weir.Aggregate(w, "highest", func(best []T, v T) []T {
		switch {
		case len(best) == 0 || by(v) > by(best[0]):
			return append(best[:0], v)
		case by(v) == by(best[0]):
			return append(best, v)
		}
		return best
	}, nil)
	return weir.FlatMap(leaders, func(r weir.Result[K, []T], emit func(T)) error {
		for _, v := range r.Value {
			emit(v)
		}
		return nil
	})
}

// q1 converts each bid to another currency.
func q1(events weir.Stream[Event]) weir.Stream[Row] {
	converted := bids(events, func(b Bid) offer { return offer{b.Auction, b.Bidder, b.Price * 908 / 1000, b.Time, b.Extra} })
	return inserts(converted, hash().andOffer)
}

// q2 selects the bids for some auctions.
func q2(events weir.Stream[Event]) weir.Stream[Row] {
	selected := weir.Filter(bids(events, quoteOf), func(q quote) bool { return q.Auction%123 == 0 })
	return inserts(selected, func(q quote) digest { return hash(q.Auction, q.Price) })
}

// q3 finds who sells in one category and three states.
func q3(events weir.Stream[Event]) weir.Stream[Row] {
	type (
		lot    struct{ ID, Seller uint64 }
		seller struct {
			ID                uint64
			Name, City, State string
		}
		suggestion struct {
			Seller  seller
			Auction uint64
		}
	)
	inCategory := weir.Filter(auctions(events), func(a Auction) bool { return a.Category == 10 })
	lots := weir.Map(inCategory, func(a Auction) lot { return lot{a.ID, a.Seller} })
	local := weir.Filter(persons(events), func(p Person) bool { return p.State == "CA" || p.State == "ID" || p.State == "OR" })
	sellers := weir.Map(local, func(p Person) seller { return seller{p.ID, p.Name, p.City, p.State} })
	suggestions := weir.Join(
		weir.KeyBy(lots, func(l lot) uint64 { return l.Seller }),
		weir.KeyBy(sellers, func(s seller) uint64 { return s.ID }),
		"join", func(l lot, s seller) suggestion { return suggestion{s, l.ID} })
	return inserts(suggestions, func(s suggestion) digest {
		return hash(sample(s.Seller.Name), sample(s.Seller.City), sample(s.Seller.State), s.Auction)
	})
}

// q4 averages the closing prices in each category.
func q4(events weir.Stream[Event]) weir.Stream[Row] {
	type (
		lot    struct{ ID, Category, Time, Expires uint64 }
		priced struct{ Auction, Price, Time uint64 }
		lotKey struct{ ID, Category uint64 }
		match  struct {
			Lot   lotKey
			Price uint64
			Valid bool
		}
	)
	prices := bids(events, func(b Bid) priced { return priced{b.Auction, b.Price, b.Time} })
	lots := weir.Map(auctions(events), func(a Auction) lot { return lot{a.ID, a.Category, a.Time, a.Expires} })
	matches := weir.Join(
		weir.KeyBy(prices, func(p priced) uint64 { return p.Auction }),
		weir.KeyBy(lots, func(l lot) uint64 { return l.ID }),
		"join", func(p priced, l lot) match {
			return match{lotKey{l.ID, l.Category}, p.Price, l.Time <= p.Time && p.Time <= l.Expires}
		})
	valid := weir.Filter(matches, func(m match) bool { return m.Valid })
	closing := table.Fold(weir.KeyBy(valid, func(m match) lotKey { return m.Lot }), "closing",
		func(price uint64, m match) uint64 { return max(price, m.Price) },
		func(a, b uint64) uint64 { return max(a, b) })
	byCategory := table.GroupBy(closing, func(l lotKey, _ uint64) uint64 { return l.Category })
	averages := table.Average(byCategory, "average", func(price uint64) int64 { return int64(price) })
	return updates(averages, func(category uint64, m table.Mean) digest { return hash(category, uint64(m.Sum/m.Count)) })
}

// q5 finds the auctions with the most bids in each sliding window.
func q5(events weir.Stream[Event]) weir.Stream[Row] {
	type counted = weir.Result[uint64, uint64]
	ids := bids(events, func(b Bid) uint64 { return b.Auction })
	counts := count(weir.KeyBy(ids, itself).Sliding(10*time.Second, 2*time.Second))
	byWindow := weir.KeyBy(counts, func(c counted) uint64 { return millis(c.Window.End) })
	hottest := highest(byWindow.Tumbling(2*time.Second), func(c counted) uint64 { return c.Value })
	return inserts(hottest, func(c counted) digest { return hash(millis(c.Window.End), c.Key, c.Value) })
}

// q7 finds the highest bids in each tumbling window.
func q7(events weir.Stream[Event]) weir.Stream[Row] {
	all := weir.KeyBy(bids(events, offerOf), func(offer) uint64 { return 0 })
	return inserts(highest(all.Tumbling(10*time.Second), func(o offer) uint64 { return o.Price }), hash().andOffer)
}

// q8 finds the persons who open an auction in the window in which they have registered.
func q8(events weir.Stream[Event]) weir.Stream[Row] {
	// An activity is what is known of a person. The name is empty unless they have registered.
	type activity struct {
		Person uint64
		Name   string
		Sells  bool
	}
	type outcome = weir.Result[uint64, activity]
	registered := weir.Map(persons(events), func(p Person) activity { return activity{Person: p.ID, Name: p.Name} })
	selling := weir.Map(auctions(events), func(a Auction) activity { return activity{Person: a.Seller, Sells: true} })
	byPerson := weir.KeyBy(registered.Union(selling), func(a activity) uint64 { return a.Person })
	outcomes := weir.Reduce(byPerson.Tumbling(10*time.Second), "activity", func(a, b activity) activity {
		return activity{a.Person, cmp.Or(a.Name, b.Name), a.Sells || b.Sells}
	})
	both := weir.Filter(outcomes, func(o outcome) bool { return o.Value.Name != "" && o.Value.Sells })
	return inserts(both, func(o outcome) digest { return hash(o.Key, sample(o.Value.Name), millis(o.Window.Start)) })
}

// q9 finds the winning bid of each auction.
func q9(events weir.Stream[Event]) weir.Stream[Row] {
	type match struct {
		Auction Auction
		Bid     offer
	}
	matches := weir.Join(
		weir.KeyBy(bids(events, offerOf), func(o offer) uint64 { return o.Auction }),
		weir.KeyBy(auctions(events), func(a Auction) uint64 { return a.ID }),
		"join", func(o offer, a Auction) match { return match{a, o} })
	valid := weir.Filter(matches, func(m match) bool { return m.Auction.Time <= m.Bid.Time && m.Bid.Time <= m.Auction.Expires })
	winners := table.Reduce(weir.KeyBy(valid, func(m match) uint64 { return m.Auction.ID }), "winner", func(a, b match) match {
		if b.Bid.Price > a.Bid.Price || b.Bid.Price == a.Bid.Price && b.Bid.Time < a.Bid.Time {
			return b
		}
		return a
	})
	return updates(winners, func(id uint64, m match) digest { return hash(id).andAuction(m.Auction).andOffer(m.Bid) })
}

// q11 counts the bids in each session of each bidder.
func q11(events weir.Stream[Event]) weir.Stream[Row] {
	bidders := bids(events, func(b Bid) uint64 { return b.Bidder })
	return inserts(count(weir.KeyBy(bidders, itself).Sessions(10*time.Second)), func(r weir.Result[uint64, uint64]) digest {
		return hash(r.Key, r.Value, millis(r.Window.Start), millis(r.Window.End))
	})
}

// banded is a count over all bids, and one each over those of low, middle and high price.
type banded struct{ All, Low, Middle, High uint64 }

func (c banded) with(q quote) banded {
	low, high := oneIf(q.Price < 10_000), oneIf(q.Price >= 1_000_000)
	return c.plus(banded{1, low, 1 - low - high, high})
}

func oneIf(condition bool) uint64 {
	if condition {
		return 1
	}
	return 0
}

func (c banded) plus(d banded) banded {
	return banded{c.All + d.All, c.Low + d.Low, c.Middle + d.Middle, c.High + d.High}
}

func (c banded) minus(d banded) banded {
	return banded{c.All - d.All, c.Low - d.Low, c.Middle - d.Middle, c.High - d.High}
}

// once counts each band that has any bid as one.
func (c banded) once() banded {
	return banded{min(c.All, 1), min(c.Low, 1), min(c.Middle, 1), min(c.High, 1)}
}

// A daily is a bidder or an auction on one day.
type daily struct{ ID, Day uint64 }

const day = 86_400_000

// q15 counts each day's bids, bidders and auctions.
func q15(events weir.Stream[Event]) weir.Stream[Row] {
	type totals struct{ Bids, Distinct banded }
	quotes := bids(events, quoteOf)
	// distinct counts the bids of each id, and then adds up the ids of each day.
	distinct := func(name string, key func(quote) daily) table.Table[uint64, totals] {
		counts := table.Fold(weir.KeyBy(quotes, key), name, banded.with, banded.plus)
		byDay := table.GroupBy(counts, func(d daily, _ banded) uint64 { return d.Day })
		return table.Aggregate(byDay, name+" by day", table.Aggregator[banded, totals]{
			Add:    func(t totals, c banded) totals { return totals{t.Bids.plus(c), t.Distinct.plus(c.once())} },
			Remove: func(t totals, c banded) totals { return totals{t.Bids.minus(c), t.Distinct.minus(c.once())} },
			Merge:  func(a, b totals) totals { return totals{a.Bids.plus(b.Bids), a.Distinct.plus(b.Distinct)} },
		})
	}
	bidders := distinct("bidders", func(q quote) daily { return daily{q.Bidder, q.Time / day} })
	lots := distinct("auctions", func(q quote) daily { return daily{q.Auction, q.Time / day} })
	days := table.Join(bidders, lots, "days", func(b, a totals) [3]banded { return [3]banded{b.Bids, b.Distinct, a.Distinct} })
	return updates(days, func(day uint64, c [3]banded) digest { return hash(day).andBands(c[0]).andBands(c[1]).andBands(c[2]) })
}

// q17 keeps statistics of each auction's prices on each day.
func q17(events weir.Stream[Event]) weir.Stream[Row] {
	type stats struct {
		Bids          banded
		Min, Max, Sum uint64
	}
	byAuction := weir.KeyBy(bids(events, quoteOf), func(q quote) daily { return daily{q.Auction, q.Time / day} })
	statistics := table.Fold(byAuction, "statistics",
		func(s stats, q quote) stats {
			return stats{s.Bids.with(q), min(cmp.Or(s.Min, q.Price), q.Price), max(s.Max, q.Price), s.Sum + q.Price}
		},
		func(a, b stats) stats {
			return stats{a.Bids.plus(b.Bids), min(a.Min, b.Min), max(a.Max, b.Max), a.Sum + b.Sum}
		})
	return updates(statistics, func(d daily, s stats) digest {
		return hash(d.ID, d.Day).andBands(s.Bids).and(s.Min, s.Max, s.Sum/s.Bids.All, s.Sum)
	})
}

// q18 keeps each bidder's last bid for each auction.
func q18(events weir.Stream[Event]) weir.Stream[Row] {
	type interest struct{ Bidder, Auction uint64 }
	byInterest := weir.KeyBy(bids(events, itself), func(b Bid) interest { return interest{b.Bidder, b.Auction} })
	last := table.Reduce(byInterest, "last", func(a, b Bid) Bid {
		if b.Time > a.Time || b.Time == a.Time && b.Price > a.Price {
			return b
		}
		return a
	})
	return updates(last, func(_ interest, b Bid) digest { return hash().andBid(b) })
}

// q19 ranks the ten highest bids for each auction.
func q19(events weir.Stream[Event]) weir.Stream[Row] {
	byAuction := weir.KeyBy(bids(events, itself), func(b Bid) uint64 { return b.Auction })
	top := table.First(byAuction, "top", 10, func(a, b Bid) int {
		return cmp.Or(cmp.Compare(b.Price, a.Price), cmp.Compare(a.Time, b.Time))
	})
	return updates(top, func(p table.Place[uint64], b Bid) digest { return hash().andBid(b).and(uint64(p.Rank)) })
}

// q20 gives each bid in one category its auction.
func q20(events weir.Stream[Event]) weir.Stream[Row] {
	type match struct {
		Bid     Bid
		Auction Auction
	}
	inCategory := weir.Filter(auctions(events), func(a Auction) bool { return a.Category == 10 })
	matches := weir.Join(
		weir.KeyBy(bids(events, itself), func(b Bid) uint64 { return b.Auction }),
		weir.KeyBy(inCategory, func(a Auction) uint64 { return a.ID }),
		"join", func(b Bid, a Auction) match { return match{b, a} })
	return inserts(matches, func(m match) digest { return hash().andBid(m.Bid).andAuction(m.Auction) })
}
