//! The program of docs/interop.md: a sparse matrix times candle's features, with no copy on the way in.

use candle_core::cuda_backend::CudaDType;
use candle_core::op::BackpropOp;
use candle_core::{CudaStorage, Device, Storage, Tensor};
use sparsedag::cudarc::driver::{DevicePtr, DeviceRepr};
use sparsedag::{Array, Dense, Element, Executor, Semiring};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

async fn borrow<T: Element + CudaDType + DeviceRepr>(executor: &Executor, tensor: &Tensor) -> Result<Array<T>> {
    let (tensor, stream) = (tensor.contiguous()?, tensor.device().as_cuda_device()?.cuda_stream());
    let address = {
        let (storage, layout) = tensor.storage_and_layout();
        let Storage::Cuda(storage) = &*storage else { return Err("the tensor is not on a GPU".into()) };
        storage.as_cuda_slice::<T>()?.slice(layout.start_offset()..).device_ptr(&stream).0
    };
    // SAFETY: the tensor owns these elements, and this program changes no tensor in place.
    Ok(unsafe { executor.adopt_ptr(address, tensor.elem_count(), tensor, &stream) }.await?)
}

/// A candle tensor frees its own memory, so the way back is a copy within the device.
fn to_tensor(dense: Dense<f32>, device: &Device) -> Result<Tensor> {
    let (shape, device) = (Vec::from_iter(dense.shape().iter().map(|&size| size as usize)), device.as_cuda_device()?);
    let stream = device.cuda_stream();
    let copy = stream.clone_dtod(&*Array::from(dense).lend(&stream)?)?;
    let storage = Storage::Cuda(CudaStorage::wrap_cuda_slice(copy, device.clone()));
    Ok(Tensor::from_storage(storage, shape, BackpropOp::none(), false))
}

#[tokio::main]
async fn main() -> Result<()> {
    let device = Device::new_cuda_with_stream(0)?;
    let executor = Executor::builder().context(device.as_cuda_device()?.cuda_stream().context().clone()).build()?;

    let offsets = borrow(&executor, &Tensor::new(&[0u32, 2, 3], &device)?).await?;
    let cols = borrow(&executor, &Tensor::new(&[0u32, 2, 1], &device)?).await?;
    let weights = borrow::<f32>(&executor, &Tensor::new(&[1f32, 2., 3.], &device)?).await?;
    let edges = executor.csr((2, 3), &offsets, &cols, &weights).await?;

    let features = (Tensor::arange(0f32, 6., &device)?.reshape((3, 2))? + 1.0)?;
    let features = Dense::from(borrow::<f32>(&executor, &features).await?).reshaped(&[3, 2])?;
    let summed = to_tensor(executor.spmm(&edges, &features, Semiring::PlusTimes).await?, &device)?;

    assert_eq!(summed.to_vec2::<f32>()?, [[11., 14.], [9., 12.]]);
    println!("{summed}");
    Ok(())
}
