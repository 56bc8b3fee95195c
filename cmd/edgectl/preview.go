package main

import (
	"context"

	"github.com/spf13/cobra"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func (a *app) fetchCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "fetch PEER/NAME...",
		Short: "Ask for the originals of previews",
		Long: `Ask for the originals of previews, by name, by folder or by the path of the preview.

It returns once the request is stored. A peer that sleeps gets it when it wakes, and the originals
arrive in the inbox like any other files.`,
		Example: "  edgectl inbox --previews\n  edgectl fetch cam7/camera/0042.jpg",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.call(func(ctx context.Context, c client, names []string) error {
			res, err := c.FetchOriginals(ctx, &adminv1.FetchOriginalsRequest{Names: names})
			if err != nil {
				return err
			}
			return a.print(res, "Asked for %s, %s.", plural(res.Files, "original"), size(res.Bytes))
		}),
	}
}

func (a *app) listPreviews(ctx context.Context, c client) error {
	stream, err := c.ListPreviews(ctx, &adminv1.ListPreviewsRequest{})
	if err != nil {
		return err
	}
	var previews []*adminv1.Preview
	if err := each(stream, func(res *adminv1.ListPreviewsResponse) error {
		previews = append(previews, res.Preview)
		return nil
	}); err != nil {
		return err
	}
	return printList(a, previews, "No previews.", []string{"FILE", "SIZE", "MODIFIED", "STATE", "PREVIEW"}, func(p *adminv1.Preview) []string {
		modified := "-"
		if p.Modified != nil {
			modified = localTime(p.Modified)
		}
		return []string{p.Peer + "/" + p.Name, size(p.Bytes), modified, p.State, orDash(p.Path)}
	})
}

func (a *app) removePreviews(ctx context.Context, c client, names []string) error {
	res, err := c.RemovePreviews(ctx, &adminv1.RemovePreviewsRequest{Names: names})
	if err != nil {
		return err
	}
	return a.print(res, "Removed %s.", plural(res.Files, "preview"))
}
