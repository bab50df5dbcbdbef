//! A kernel that is generated when its plan compiles.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

/// The place where a backend keeps such a kernel once it has loaded it. The op and all its launches share the place, so
/// the kernel stays loaded for as long as the plan lives.
#[derive(Clone, Default)]
pub(crate) struct GeneratedKernel(Arc<OnceLock<Arc<dyn Any + Send + Sync>>>);

impl GeneratedKernel {
    /// Each is alone in its module, so all can have one name.
    pub const NAME: &str = "formula";

    pub fn set_loaded(&self, function: Arc<dyn Any + Send + Sync>) {
        self.0.get_or_init(|| function);
    }

    pub fn loaded<F: Any + Send + Sync>(&self) -> Option<Arc<F>> {
        self.0.get()?.clone().downcast().ok()
    }
}

impl PartialEq for GeneratedKernel {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for GeneratedKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAME)
    }
}

/// A field of an op that is made from its other fields, and so takes no part in comparing or hashing ops.
#[derive(Debug, Default)]
pub(crate) struct Derived<T>(pub T);

impl<T> PartialEq for Derived<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Derived<T> {}

impl<T> Hash for Derived<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl<T> Deref for Derived<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
