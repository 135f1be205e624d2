package registry_test

import (
	"fmt"

	"github.com/weir/weir/connector/kafka/registry"
)

func ExampleNew() {
	reg := registry.New("https://registry-1:8081,registry-2", registry.BasicAuth("key", "secret"))
	fmt.Println(reg.Validate())
	// Output: URL 2 of the schema registry: it must look like https://host:8081
}
