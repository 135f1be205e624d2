package s3

import (
	"cmp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/config"
	"gopkg.in/ini.v1"
)

// nestedSettings returns the settings that a profile has indented under "s3 =". Amazon's
// command line reads them, but its config package does not.
func nestedSettings(env config.EnvConfig, profile config.SharedConfig) map[string]string {
	settings := map[string]string{}
	read := func(path string, sections ...string) {
		// The config package passes over such files and lines too.
		file, err := ini.LoadSources(ini.LoadOptions{AllowNestedValues: true, SkipUnrecognizableLines: true}, path)
		if err != nil {
			return
		}
		for _, section := range sections {
			for _, line := range file.Section(section).Key("s3").NestedValues() {
				name, value, _ := strings.Cut(line, "=")
				settings[strings.TrimSpace(name)] = strings.TrimSpace(value)
			}
		}
	}
	name := cmp.Or(profile.Profile, config.DefaultSharedConfigProfile)
	read(cmp.Or(env.SharedConfigFile, config.DefaultSharedConfigFilename()), name, "profile "+name, "services "+profile.ServicesSectionName)
	read(cmp.Or(env.SharedCredentialsFile, config.DefaultSharedCredentialsFilename()), name)
	return settings
}
