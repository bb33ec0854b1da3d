package names

import (
	"slices"
	"strings"
	"testing"
)

func TestASearchTakesAPartOfANameInAnySpellingOrAURL(t *testing.T) {
	const books, shop, workshop = "xn--bcher-kva.example", "shop.example", "workshop.example"
	for text, want := range map[string][]string{
		"":                  {books, shop, workshop},
		" SHOP ":            {shop, workshop},
		"shop.example:8080": {shop},
		"shop.example/cart": {shop, workshop},
		"shop.example/?back=https://bücher.example":         {shop, workshop},
		"https://shop.example":                              {shop},
		"HTTP://ada:pw@Shop.Example.:8080/a@b?c=%zz#d":      {shop},
		"https://shop.example/" + strings.Repeat("a", 2000): {shop},
		"https://bücher.example/neu":                        {books},
		"bücher":                                            {books},
		"ÜCH":                                               {books},
		"bu\u0308cher.ex":                                   {books},
		"bücher.example:8080":                               {books},
		"bücher.example.":                                   {books},
		"xn--bcher":                                         {books},
		"büchse":                                            nil,
		"https://other.example/shop.example":                nil,
		"https://":                                          nil,
		"/":                                                 nil,
		"\xff":                                              nil,
	} {
		fits := Search(text)
		got := slices.DeleteFunc([]string{books, shop, workshop}, func(name string) bool { return !fits(name) })
		if !slices.Equal(got, want) {
			t.Errorf("%.60q finds %q, want %q", text, got, want)
		}
	}
}
