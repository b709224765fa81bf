use std::path::PathBuf;

use super::Server;

/// # Static files
impl Server {
    /// Answers `GET` and `HEAD` from the files in this folder, where one exists.
    ///
    /// Nothing outside it is served, even through a link, and neither is any path with a part that starts with a dot.
    #[doc(alias = "enable_static_handler")]
    pub fn document_root(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.static_files.root = Some(folder.into());
        self
    }

    /// Looks for files only under these paths, such as `"/assets"`, which spares other requests the look.
    #[doc(alias = "static_handler_locations")]
    pub fn static_locations(mut self, paths: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.settings.static_files.locations =
            paths.into_iter().map(|path| path.as_ref().trim_start_matches('/').into()).collect();
        self
    }

    /// The files, such as `"index.html"`, that answer for a path that ends in `/`. The default is none.
    #[doc(alias = "http_index_files")]
    pub fn index_files(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.settings.static_files.index_files = names.into_iter().map(Into::into).collect();
        self
    }
}
