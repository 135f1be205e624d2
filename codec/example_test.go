package codec_test

import (
	"fmt"
	"log"
	"net/mail"

	"github.com/weir/weir/codec"
)

func ExampleFor() {
	type Account struct {
		Owner string
		Cents int32
	}
	accounts, err := codec.For[Account]()
	if err != nil {
		log.Fatal(err)
	}
	stored, err := accounts.Append(nil, Account{Owner: "Ada", Cents: 300})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v: % x\n", accounts, stored)
	fmt.Println(accounts.Decode(stored))
	// Output:
	// struct{Owner string; Cents int32}: 92 a3 41 64 61 cd 01 2c
	// {Ada 300} <nil>
}

// An unexported field would be lost, so this type needs functions of its own.
func ExampleVersioned() {
	type Contact struct{ address *mail.Address }
	_, err := codec.For[Contact]()
	fmt.Println("refused:", err != nil)

	contacts, err := codec.For[Contact](codec.Versioned("contact", 1,
		func(dst []byte, c Contact) ([]byte, error) { return append(dst, c.address.String()...), nil },
		func(src []byte, _ int) (Contact, error) {
			address, err := mail.ParseAddress(string(src))
			return Contact{address}, err
		}))
	if err != nil {
		log.Fatal(err)
	}
	stored, err := contacts.Append(nil, Contact{&mail.Address{Address: "ops@example.com"}})
	if err != nil {
		log.Fatal(err)
	}
	contact, err := contacts.Decode(stored)
	fmt.Println(contact.address, err)
	// Output:
	// refused: true
	// <ops@example.com> <nil>
}
