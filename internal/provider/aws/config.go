package aws

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"

	ststypes "github.com/aws/aws-sdk-go-v2/service/sts/types"
)

// providerConfig is the spec of a ProviderConfig or a ClusterProviderConfig.
type providerConfig struct {
	Credentials struct {
		Source      string
		SecretRef   *secretRef
		WebIdentity *struct {
			RoleARN, RoleSessionName string
			TokenConfig              *struct {
				Source    string
				SecretRef *secretRef
				FS        struct{ Path string }
			}
		}
	}
	AssumeRoleChain []struct {
		RoleARN           string
		ExternalID        *string
		Tags              []ststypes.Tag
		TransitiveTagKeys []string
	}
	Endpoint struct {
		URL struct {
			Type, Static string
			Dynamic      struct{ Protocol, Host string }
		}
		Services                   []string
		PartitionID, SigningRegion string
		// A custom host is never changed, which is all that these two can ask for.
		HostnameImmutable bool
		Source            string
	}
	SkipCredentialsValidation bool `json:"skip_credentials_validation"`
	SkipRequestingAccountID   bool `json:"skip_requesting_account_id"`
	// These turn off what this provider never does.
	SkipMetadataAPICheck bool `json:"skip_metadata_api_check"`
	SkipRegionValidation bool `json:"skip_region_validation"`
	S3UsePathStyle       bool `json:"s3_use_path_style"`
}

type secretRef struct{ Namespace, Name, Key string }

// secret returns the field that should name a Secret, and its value. The field is "" if the credentials need none.
func (c *providerConfig) secret() (field string, ref *secretRef) {
	switch web := c.Credentials.WebIdentity; {
	case c.Credentials.Source == "Secret":
		return "spec.credentials.secretRef", c.Credentials.SecretRef
	case c.Credentials.Source == "WebIdentity" && web != nil && web.TokenConfig != nil && web.TokenConfig.Source == "Secret":
		return "spec.credentials.webIdentity.tokenConfig.secretRef", web.TokenConfig.SecretRef
	}
	return "", nil
}

func (c *providerConfig) check(namespaced bool) error {
	field, ref := c.secret()
	endpoint := c.endpoint("eks", "us-east-1", true)
	switch source, web := c.Credentials.Source, c.Credentials.WebIdentity; {
	case !slices.Contains([]string{"Secret", "IRSA", "PodIdentity", "WebIdentity"}, source):
		return fmt.Errorf("the built-in AWS provider does not support spec.credentials.source %s", source)
	case field != "" && ref == nil:
		return errors.New(field + " is required")
	case source == "WebIdentity" && (web == nil || web.RoleARN == ""):
		return errors.New("spec.credentials.webIdentity.roleARN is required")
	case namespaced && source == "WebIdentity" && field == "" && web.TokenConfig != nil && web.TokenConfig.FS.Path != os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"):
		return errors.New("spec.credentials.webIdentity.tokenConfig.fs would read the provider's own files: take the token from a Secret, or use a ClusterProviderConfig")
	case c.Endpoint.URL.Type != "Static" && c.Endpoint.URL.Type != "Dynamic":
		return nil
	case namespaced && field == "":
		return errors.New("spec.endpoint would be sent the provider's own credentials: take them from a Secret, or use a ClusterProviderConfig")
	}
	if err := checkURL(endpoint); err != nil {
		return fmt.Errorf("spec.endpoint.url: %w", err)
	}
	return nil
}

func checkURL(endpoint string) error {
	if u, err := url.Parse(endpoint); err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("must be a URL such as https://aws.example.com")
	}
	return nil
}

// endpoint returns the custom URL of a service, or "".
func (c *providerConfig) endpoint(service, region string, listed bool) string {
	switch u := c.Endpoint.URL; {
	case !listed:
	case u.Type == "Static":
		return u.Static
	case u.Type == "Dynamic" && service == "iam":
		return u.Dynamic.Protocol + "://iam." + u.Dynamic.Host
	case u.Type == "Dynamic":
		return u.Dynamic.Protocol + "://" + service + "." + region + "." + u.Dynamic.Host
	}
	return ""
}
