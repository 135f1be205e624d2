// Package nexmark has the events and the queries of ../flink/NEXMARK.md, on weir's public API.
package nexmark

import (
	"strconv"
	"strings"
	"time"
)

// A Person has registered with the site. Like all times here, theirs is in Unix milliseconds.
type Person struct {
	ID, Time                              uint64
	Name, Email, Card, City, State, Extra string
}

// An Auction has been opened.
type Auction struct {
	ID, InitialBid, Reserve, Time, Expires, Seller, Category uint64
	Item, Description, Extra                                 string
}

// A Bid has been made.
type Bid struct {
	Auction, Bidder, Price, Time uint64
	Channel, URL, Extra          string
}

// An Event is a person, an auction or, if both are nil, a bid.
type Event struct {
	Person  *Person
	Auction *Auction
	Bid     Bid
}

// Time returns when the event happened.
func (e Event) Time() time.Time {
	ms := e.Bid.Time
	if e.Person != nil {
		ms = e.Person.Time
	} else if e.Auction != nil {
		ms = e.Auction.Time
	}
	return time.UnixMilli(int64(ms))
}

// MaxDelay is how far the watermark is behind the newest event.
const MaxDelay = 4 * time.Second

var (
	firstNames  = [...]string{"Ada", "Boris", "Chen", "Dara", "Emil", "Farah", "Goran", "Hana", "Ivo", "Jolanda", "Kofi"}
	lastNames   = [...]string{"Almeida", "Brandt", "Costa", "Dubois", "Eriksen", "Fujita", "Gill", "Horvat", "Ito"}
	cities      = [...]string{"Tucson", "Flagstaff", "Fresno", "Sacramento", "Pocatello", "Eugene", "Salem", "Tacoma", "Spokane", "Laramie"}
	states      = [...]string{"AZ", "CA", "ID", "OR", "WA", "WY"}
	hotChannels = [...]string{"search", "social", "mail", "app"}

	channels = newChannelNames()

	// block is the letters from which all text is cut.
	block = func() string {
		letters := make([]byte, 66_560)
		for k := range letters {
			letters[k] = 'a' + byte(Mix(uint64(k))%26)
		}
		return string(letters)
	}()
)

// channelNames are parts of one string, or the garbage collector would visit them all in each cycle.
type channelNames struct {
	text   string
	bounds [10_004 + 1]uint32
}

func newChannelNames() *channelNames {
	var names channelNames
	var text strings.Builder
	for c := range len(names.bounds) - 1 {
		if c < len(hotChannels) {
			text.WriteString(hotChannels[c])
		} else {
			text.WriteString("channel-" + strconv.Itoa(c))
		}
		names.bounds[c+1] = uint32(text.Len())
	}
	names.text = text.String()
	return &names
}

func (n *channelNames) of(channel uint32) string {
	return n.text[n.bounds[channel]:n.bounds[channel+1]]
}

// Mix is splitmix64.
func Mix(x uint64) uint64 {
	z := x + 0x9E3779B97F4A7C15
	z = (z ^ z>>30) * 0xBF58476D1CE4E5B9
	z = (z ^ z>>27) * 0x94D049BB133111EB
	return z ^ z>>31
}

// An index is the number of an event, which decides all its fields.
type index uint64

func (i index) draw(k uint64) uint32  { return uint32(Mix(16*uint64(i)+k) >> 33) }
func (i index) slot() uint64          { return uint64(i - i%512 + 197*i%512) }
func (i index) time() uint64          { return 1_000_000_000_000 + i.slot()/10 }
func (i index) newestPerson() uint64  { return uint64(i / 50) }
func (i index) newestAuction() uint64 { return uint64(3*(i/50) + min(i%50, 3) - 1) }

// text and some return part of the block. An event needs a copy of its own.
func text(r, n uint32) string           { return block[r%65_536:][:n] }
func some(r, least, span uint32) string { return text(r, least+r/65_536%span) }

func pad(r uint32, n int) string { return strings.Clone(some(r, uint32(n-n/5), uint32(2*(n/5)))) }

func price(r uint32) uint64 {
	least := uint32(100) << (r % 20)
	return uint64(least + r/20%least)
}

func near(r uint32, newest, back uint64) uint64 {
	m := min(newest, back)
	return newest - m + uint64(r%uint32(m+11))
}

// At returns an event, with every field made.
func At(n int64) (e Event) {
	switch i := index(n); i % 50 {
	case 0:
		e.Person = i.person()
	case 1, 2, 3:
		e.Auction = i.auction()
	default:
		i.fill(&e.Bid)
	}
	return e
}

func (i index) person() *Person {
	card := []byte("0000 0000 0000 0000")
	for group := range 4 {
		for digit, r := 3, i.draw(4+uint64(group)); digit >= 0; digit, r = digit-1, r/10 {
			card[5*group+digit] += byte(r % 10)
		}
	}
	p := &Person{
		ID:    1000 + i.newestPerson(),
		Time:  i.time(),
		Name:  firstNames[i.draw(0)%11] + " " + lastNames[i.draw(1)%9],
		Email: some(i.draw(2), 3, 4) + "@" + some(i.draw(3), 3, 2) + ".com",
		Card:  string(card),
		City:  cities[i.draw(8)%10],
		State: states[i.draw(9)%6],
	}
	p.Extra = pad(i.draw(10), 192-len(p.Name)-len(p.Email)-len(p.Card)-len(p.City)-len(p.State))
	return p
}

func (i index) auction() *Auction {
	a := &Auction{
		ID:          1000 + i.newestAuction(),
		InitialBid:  price(i.draw(2)),
		Time:        i.time(),
		Seller:      1000 + i.newestPerson()/100*100,
		Category:    10 + uint64(i.draw(6)%5),
		Item:        strings.Clone(some(i.draw(0), 3, 17)),
		Description: strings.Clone(some(i.draw(1), 3, 97)),
	}
	a.Reserve = a.InitialBid + price(i.draw(3))
	a.Expires = a.Time + 1 + uint64(i.draw(4)%333)
	if r := i.draw(5); r%4 == 0 {
		a.Seller = 1000 + near(r/4, i.newestPerson(), 999)
	}
	a.Extra = pad(i.draw(7), 452-len(a.Item)-len(a.Description))
	return a
}

// choose returns a if r is a multiple of n, or else b. With both at hand it needs no branch, which
// the CPU could not predict.
func choose(r, n uint32, a, b uint64) uint64 {
	if r%n == 0 {
		return a
	}
	return b
}

// fill makes the strings first, so that the numbers are drawn while those are on their way to memory.
func (i index) fill(b *Bid) {
	r := i.draw(3)
	channel := uint32(choose(r, 2, uint64(4+r/2%10_000), uint64(r/2%4)))
	b.Channel = channels.of(channel)
	b.URL = url(channel)
	b.Extra = pad(i.draw(4), 68)
	r = i.draw(0)
	b.Auction = 1000 + choose(r, 2, near(r/2, i.newestAuction(), 100), i.newestAuction()/100*100)
	r = i.draw(1)
	b.Bidder = 1000 + choose(r, 4, near(r/4, i.newestPerson(), 999), i.newestPerson()/100*100+1)
	b.Price = price(i.draw(2))/10*10 + i.slot()%10
	b.Time = i.time()
}

// url is faster than the + operator, which is made for any number of strings.
func url(channel uint32) string {
	const site = "https://auctions.example/item/"
	item := text(6*channel, 20+channel%32)
	var b strings.Builder
	b.Grow(len(site) + len(item))
	b.WriteString(site)
	b.WriteString(item)
	return b.String()
}
