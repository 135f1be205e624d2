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

	// channels has the name of each channel, by number.
	channels = func() []string {
		names := hotChannels[:]
		for c := len(names); c < 10_004; c++ {
			names = append(names, "channel-"+strconv.Itoa(c))
		}
		return names
	}()

	// block is the letters from which all text is cut.
	block = func() string {
		letters := make([]byte, 66_560)
		for k := range letters {
			letters[k] = 'a' + byte(Mix(uint64(k))%26)
		}
		return string(letters)
	}()
)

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
func At(n int64) Event {
	switch i := index(n); i % 50 {
	case 0:
		return Event{Person: i.person()}
	case 1, 2, 3:
		return Event{Auction: i.auction()}
	default:
		return Event{Bid: i.bid()}
	}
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

func (i index) bid() Bid {
	auction := i.newestAuction() / 100 * 100
	if r := i.draw(0); r%2 == 0 {
		auction = near(r/2, i.newestAuction(), 100)
	}
	bidder := i.newestPerson()/100*100 + 1
	if r := i.draw(1); r%4 == 0 {
		bidder = near(r/4, i.newestPerson(), 999)
	}
	r := i.draw(3)
	channel := r / 2 % 4
	if r%2 == 0 {
		channel = 4 + r/2%10_000
	}
	return Bid{
		Auction: 1000 + auction,
		Bidder:  1000 + bidder,
		Price:   price(i.draw(2))/10*10 + i.slot()%10,
		Time:    i.time(),
		Channel: channels[channel],
		URL:     "https://auctions.example/item/" + text(6*channel, 20+channel%32),
		Extra:   pad(i.draw(4), 68),
	}
}
