package codec_test

import (
	"fmt"
	"log"

	"github.com/weir/weir/codec"
)

func Example() {
	type Account struct {
		Owner string
		Cents int32
	}
	accounts, err := codec.For[Account]()
	if err != nil {
		log.Fatal(err)
	}
	stored, err := accounts.Append(nil, &Account{Owner: "Ada", Cents: 300})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v: % x\n", accounts.Schema(), stored)

	// A later version of the program needs a wider field.
	type WideAccount struct {
		Owner string
		Cents int64
	}
	wide, err := codec.For[WideAccount]()
	if err != nil {
		log.Fatal(err)
	}
	if err := wide.Schema().Reads(accounts.Schema()); err != nil {
		log.Fatal(err)
	}
	var account WideAccount
	if err := wide.Decode(stored, &account); err != nil {
		log.Fatal(err)
	}
	fmt.Println(account)

	// There is no way back.
	fmt.Println(accounts.Schema().Reads(wide.Schema()))
	// Output:
	// struct{Owner string; Cents int32}: 92 a3 41 64 61 cd 01 2c
	// {Ada 300}
	// at Cents: stored as int64, which cannot be read as int32
}
